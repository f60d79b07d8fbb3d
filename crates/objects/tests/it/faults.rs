//! Servers and networks that misbehave.

use std::{
    io::ErrorKind,
    sync::{Arc, Barrier, mpsc},
    thread,
    time::Duration,
};

use object_rig::{Fault, Server};

use crate::rig::{PAGE, Rig, attach, read_all};

fn slow_down() -> Fault {
    Fault::Refuse(503, "<Error><Code>SlowDown</Code></Error>".into())
}

pub fn passing_faults_cost_only_time(server: &dyn Server) {
    let rig = Rig::new(server, 2_000_003);
    let error = Fault::Refuse(500, String::new());
    let faults = [Fault::Disconnect, slow_down(), error, Fault::CutBody, Fault::ShortBody];
    for fault in faults.clone() {
        let file = attach(&rig.location());
        let mut twice = [fault.clone(), fault.clone()].into_iter();
        rig.proxy.set_rule(move |_| twice.next());
        assert!(**file.pool().pin(file.page(1)).unwrap() == rig.bytes[PAGE..2 * PAGE], "{fault:?}");
    }
    for seed in 0..5 {
        let (faults, mut random) = (faults.clone(), fastrand::Rng::with_seed(seed));
        rig.proxy.set_rule(move |_| faults.get(random.usize(..10)).cloned());
        assert!(read_all(&attach(&rig.impatient(60))) == rig.bytes, "seed {seed}");
    }
}

pub fn lasting_faults_are_errors_that_say_what_happened(server: &dyn Server) {
    let rig = Rig::new(server, 4 * PAGE);
    for (fault, what) in [
        (Fault::Disconnect, "the request failed: connection closed"),
        (slow_down(), "the server answered 503 Service Unavailable (SlowDown)"),
        (Fault::Refuse(403, String::new()), "the server answered 403 Forbidden"),
        (Fault::CutBody, "the request failed: end of file"),
        (Fault::ShortBody, "the server sent none of the bytes 8191..8192"),
        (Fault::AnswerHeader("content-range", Some("bytes 0-4095/16384")), "got 0..4096"),
    ] {
        let file = attach(&rig.impatient(2));
        rig.proxy.set_rule(move |_| Some(fault.clone()));
        let message = file.pool().pin(file.page(1)).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("cannot read block 1 of {}: ", rig.name)),
            "{message}"
        );
        assert!(message.contains(what), "{message}");
        rig.proxy.set_rule(|_| None);
        assert!(read_all(&file) == rig.bytes);
    }
}

pub fn a_server_that_ignores_ranges_is_refused(server: &dyn Server) {
    let rig = Rig::new(server, 4 * PAGE);
    let file = attach(&rig.signed());
    rig.proxy.set_rule(|_| Some(Fault::HideRequestHeader("range")));
    let error = rig.signed().open().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    assert!(error.to_string().contains("the server does not honour ranges"), "{error}");
    let error = file.pool().pin(file.page(1)).unwrap_err();
    assert!(error.to_string().contains("not the range that was asked for"), "{error}");
}

/// A read or an open runs out of `object_store`'s retries, while a read or an open is served.
pub fn throttling_slows_a_request_without_an_error(server: &dyn Server) {
    let rig = Rig::new(server, 4 * PAGE);
    for are_opens in [[false, false], [false, true], [true, false], [true, true]] {
        let location = rig.impatient(0);
        let file = attach(&location);
        let request = |block: usize| match are_opens[block] {
            true => assert_eq!(location.open().unwrap().meta().size, 4 * PAGE as u64),
            false => {
                let page = file.pool().pin(file.page(block as u64)).unwrap();
                assert!(**page == rig.bytes[block * PAGE..][..PAGE]);
            }
        };
        let (barrier, (has_asked, asked)) = (Arc::new(Barrier::new(2)), mpsc::channel());
        let mut refusal = Some(Fault::After(barrier.clone(), Box::new(slow_down())));
        rig.proxy.set_rule(move |_| refusal.take().inspect(|_| has_asked.send(()).unwrap()));
        thread::scope(|scope| {
            scope.spawn(|| request(0));
            asked.recv().unwrap();
            request(1);
            barrier.wait();
        });
    }
}

pub fn a_request_that_hangs_is_sent_again(server: &dyn Server) {
    let rig = Rig::new(server, 64 * PAGE);
    // Either would outlast the client's own timeout, after which it would not be a hedge.
    for hang in [Fault::Delay(Duration::from_secs(600)), Fault::StallBody] {
        let location = rig.location();
        let (file, mut hang) = (attach(&location), Some(hang));
        rig.proxy.set_rule(move |_| hang.take());
        assert!(**file.pool().pin(file.page(9)).unwrap() == rig.bytes[9 * PAGE..10 * PAGE]);
        let traffic = location.traffic();
        assert_eq!((traffic.requests, traffic.hedges, traffic.bytes), (3, 1, PAGE as u64));
    }
}

/// The first answer comes only once its hedge has been refused.
pub fn a_hedge_that_fails_leaves_the_read_to_the_first_request(server: &dyn Server) {
    let rig = Rig::new(server, 4 * PAGE);
    let file = attach(&rig.location());
    let (barrier, pause) = (Arc::new(Barrier::new(2)), Duration::from_millis(300));
    let mut faults = [Fault::Delay(pause), Fault::Refuse(403, String::new())]
        .map(|fault| Fault::After(barrier.clone(), Box::new(fault)))
        .into_iter();
    rig.proxy.set_rule(move |_| faults.next());
    assert!(**file.pool().pin(file.page(1)).unwrap() == rig.bytes[PAGE..2 * PAGE]);
}

/// The client is told of one byte more than it asked for, and waits for that.
pub fn a_body_that_is_whole_but_never_ends_is_enough(server: &dyn Server) {
    let rig = Rig::new(server, 4 * PAGE);
    let file = attach(&rig.location());
    rig.proxy.set_rule(|_| Some(Fault::AnswerHeader("content-length", Some("4097"))));
    assert!(**file.pool().pin(file.page(1)).unwrap() == rig.bytes[PAGE..2 * PAGE]);
}
