//! Bytes of two versions never mix.

use std::{sync::mpsc, thread};

use bufmgr::Error;
use object_rig::{Fault, Server};

use crate::rig::{PAGE, Rig, attach, random_bytes};

pub fn a_replaced_or_deleted_object_fails_by_name(server: &dyn Server) {
    let lengths = [Some(8 * PAGE), Some(9 * PAGE), Some(6 * PAGE), Some(PAGE), None];
    for (new_length, heeds_conditions) in lengths.iter().flat_map(|it| [(it, true), (it, false)]) {
        let rig = Rig::new(server, 8 * PAGE);
        let location = if heeds_conditions { rig.location() } else { rig.signed() };
        let file = attach(&location);
        let pin = |block| file.pool().pin(file.page(block));
        assert!(**pin(0).unwrap() == rig.bytes[..PAGE]);
        if !heeds_conditions {
            rig.proxy.set_rule(|_| Some(Fault::HideRequestHeader("if-match")));
        }
        match *new_length {
            Some(length) => server.put(&rig.name, random_bytes(length, 2)),
            None => server.delete(&rig.name),
        }
        let error = pin(5).unwrap_err();
        assert!(matches!(error, Error::Replaced { .. }), "{new_length:?}: {error}");
        assert!(error.to_string().contains(&format!("/bucket/{} was", rig.name)));
        rig.proxy.take_counts();
        assert!(matches!(pin(6), Err(Error::Replaced { .. })));
        assert_eq!(rig.proxy.take_counts().requests, 0);
        assert!(**pin(0).unwrap() == rig.bytes[..PAGE]);
    }
}

pub fn an_object_that_is_replaced_inside_a_body_fails_by_name(server: &dyn Server) {
    for fault in [Fault::CutBody, Fault::ShortBody] {
        let rig = Rig::new(server, 8 * PAGE);
        let file = attach(&rig.impatient(3));
        let ((is_resuming, resumes), (has_replaced, replaced)) = (mpsc::channel(), mpsc::channel());
        let mut fault = Some(fault);
        rig.proxy.set_rule(move |_| {
            if fault.is_none() && is_resuming.send(()).is_ok() {
                let _: Result<(), _> = replaced.recv();
            }
            fault.take()
        });
        thread::scope(|scope| {
            let reader = scope.spawn(|| file.pool().pin(file.page(2)));
            resumes.recv().unwrap();
            server.put(&rig.name, random_bytes(8 * PAGE, 2));
            drop(has_replaced);
            let outcome = reader.join().unwrap();
            assert!(matches!(outcome, Err(Error::Replaced { .. })), "{outcome:?}");
        });
    }
}

pub fn a_server_that_cannot_tell_versions_apart_is_refused(server: &dyn Server) {
    let rig = Rig::new(server, PAGE);
    for tag in [None, Some("W/\"weak\"")] {
        rig.proxy.set_rule(move |_| Some(Fault::AnswerHeader("etag", tag)));
        let error = rig.location().open().unwrap_err();
        assert!(error.to_string().contains("ETag"), "{error}");
    }
}
