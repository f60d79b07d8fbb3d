//! The transitions that take a frame from its page. The frame is closed first, so that its state
//! shows announced pins like any others.

use super::{Finished, FrameId, Frames, Spare, State, Veto};

impl Frames {
    /// If another thread is closing the frame, this waits for it.
    fn close_if_open(&self, frame: FrameId, state: State) {
        if state.may_be_announced() {
            self.announcements.close(self.get(frame), None);
        }
    }

    /// Readies the frame for [`vacate`](Self::vacate). That may take a system call, so eviction
    /// does it before it takes the directory lock.
    #[inline]
    pub(crate) fn close(&self, frame: FrameId) {
        self.close_if_open(frame, self.header(frame).state());
    }

    /// Asks to hear when the frame's last pin goes, and gives a state whose pins will all tell. A
    /// frame looks pinned while it is being closed, so this waits for that to end.
    pub(crate) fn want(&self, frame: FrameId) -> State {
        let header = self.header(frame);
        let state = header.mark_wanted();
        if !state.has_announced_pins() {
            return state;
        }
        let _between_closes = self.announcements.lock(frame);
        header.mark_wanted()
    }

    /// Empties the frame, unless it is open, held or to be spared, and gives the state before.
    pub(crate) fn vacate(&self, frame: FrameId, spare: Spare) -> Option<State> {
        self.header(frame).vacate(spare).ok()
    }

    /// Takes the page from the frame, whoever has it. Pins, latches and I/O stay. It gives the
    /// state before, and whether the frame is vacant now.
    pub(crate) fn unmap(&self, frame: FrameId, finished: Finished) -> (State, bool) {
        let header = self.header(frame);
        self.close_if_open(frame, header.state());
        header.unmap(finished)
    }

    /// Refuses new pins until the page is unmapped or thawed. Either way it gives the state before.
    pub(crate) fn freeze(&self, frame: FrameId, veto: Veto) -> Result<State, State> {
        loop {
            match self.header(frame).freeze(veto) {
                Err(state) if state.is_open() => self.close_if_open(frame, state),
                done => return done,
            }
        }
    }

    /// The frames that are pinned though their states do not show it, in order. It is for reports:
    /// only the transitions above can rely on there being no pin.
    pub(crate) fn pinned_unseen(&self) -> Vec<FrameId> {
        let is_unseen = |&frame: &FrameId| !self.header(frame).state().is_pinned();
        let mut frames: Vec<_> = self.announcements.frames().filter(is_unseen).collect();
        frames.sort_unstable();
        frames.dedup();
        frames
    }
}
