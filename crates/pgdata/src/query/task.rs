//! Runs a plan for a task.
//!
//! A query waits for more than pages of the pool: it opens files, reads the transaction logs, and
//! fetches out-of-line values in the middle of a row. So it runs, unchanged, on a thread of its own.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use async_channel::{Receiver, Sender};
use heapam::ScanOptions;

use super::run::Progress;
use super::threads::on_callers_behalf;
use super::{Outcome, Plan};
use crate::Error;

/// The thread fills one piece while the task uses another, and this many may wait between them.
const PIECES_WAITING: usize = 2;

/// What a query gives a task next.
#[derive(Debug)]
pub enum Piece {
    /// More of the result: whole lines, of about 128 KiB together.
    Text(Vec<u8>),
    /// There is no more.
    Done(Outcome),
}

type Message = thread::Result<Result<Piece, Error>>;

/// A query that is under way. Dropping it stops the query soon, and does not wait for that.
#[derive(Debug)]
pub struct Running {
    pieces: Receiver<Message>,
    ended: Option<Result<Outcome, Error>>,
}

impl Plan {
    /// As [`run`](Self::run), for a task on any executor, which it never blocks. The query gets no
    /// more than a few pieces ahead of the task.
    ///
    /// # Errors
    /// If its thread cannot be started.
    pub fn start(self: &Arc<Self>, options: &ScanOptions) -> Result<Running, Error> {
        let (plan, options) = (self.clone(), options.clone());
        let (sender, pieces) = async_channel::bounded(PIECES_WAITING);
        let run = move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                let (mut ignore, is_wanted) = (|_| (), || !sender.is_closed());
                let progress = Progress { is_wanted: &is_wanted, ..Progress::new(&mut ignore) };
                plan.run_into(&options, &mut Pipe(&sender), None, progress).map(Piece::Done)
            }));
            drop(plan);
            // This fails only if the task has gone.
            _ = sender.send_blocking(outcome);
        };
        let started =
            thread::Builder::new().name("pgdata query".into()).spawn(on_callers_behalf(run));
        started.map_err(|cause| Error::Thread(cause.into()))?;
        Ok(Running { pieces, ended: None })
    }
}

impl Running {
    /// The next piece. Cancel-safe. After the end or an error, every call gives the same again.
    ///
    /// # Errors
    /// As for [`Plan::run`].
    pub async fn next_piece(&mut self) -> Result<Piece, Error> {
        if let Some(ended) = &self.ended {
            return ended.clone().map(Piece::Done);
        }
        let message = self.pieces.recv().await.expect("the query's thread has panicked");
        let piece = message.unwrap_or_else(|panic| panic::resume_unwind(panic));
        match &piece {
            Ok(Piece::Text(_)) => {}
            Ok(Piece::Done(outcome)) => self.ended = Some(Ok(*outcome)),
            Err(error) => self.ended = Some(Err(error.clone())),
        }
        piece
    }
}

struct Pipe<'a>(&'a Sender<Message>);

impl Write for Pipe<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let sent = self.0.send_blocking(Ok(Ok(Piece::Text(text.to_vec()))));
        sent.map(|()| text.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
