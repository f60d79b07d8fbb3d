//! A forked child, as a Python program's workers are. It is alone in its process, since a fork
//! copies whatever locks other tests hold.
#![allow(unsafe_code)]

use bufmgr::{FileOptions, Pool};
use object_rig::{Origin, Server, bucket_at};

#[test]
fn a_child_is_refused_its_parents_locations_and_reads_through_its_own() {
    let origin = Origin::start().unwrap();
    origin.put("sevens", vec![7; 8192]);
    let locate = || bucket_at(origin.address()).join("sevens").unwrap();
    let parents = locate();
    parents.open().unwrap();
    let in_child = || {
        assert!(parents.open().unwrap_err().to_string().ends_with("was forked from"));
        let pool = Pool::builder().memory(1 << 20).build().unwrap();
        let file = pool.attach(locate().open().unwrap(), FileOptions::read_only()).unwrap();
        assert_eq!(pool.pin(file.page(0)).unwrap()[0], 7);
    };
    let mut status = -1;
    // SAFETY: the other threads are idle, and the child ends without running destructors.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(60);
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(in_child));
                libc::_exit(outcome.is_err().into())
            }
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0);
    parents.open().unwrap();
}
