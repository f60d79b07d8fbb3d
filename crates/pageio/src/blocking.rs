//! The engine that does its work inside `submit`.

use crate::{Completion, Engine, EngineInfo, Request, Wait, mailbox::Mailbox};

#[derive(Default)]
pub(crate) struct Blocking(Mailbox);

impl Engine for Blocking {
    fn info(&self) -> EngineInfo {
        EngineInfo { name: "sync", simulated: false, max_depth: 1, fallback: None }
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        self.0.expect(requests.len());
        for request in requests.drain(..) {
            self.0.deliver(request.run());
        }
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        self.0.collect(completions, wait);
    }
}
