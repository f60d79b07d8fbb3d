//! Objects, through the public API, on servers that the tests start on loopback.

mod faults;
mod reading;
mod rig;
mod secrets;
mod urls;
mod versions;

use object_rig::{Minio, Origin, Server};

/// Makes each of these a test on an [`Origin`], and all of them one test on a real server.
macro_rules! on_both_servers {
    ($($module:ident::$test:ident,)*) => {
        $(
            #[test]
            fn $test() {
                $module::$test(&Origin::start().unwrap());
            }
        )*

        #[test]
        #[ignore = "needs FOREREAD_MINIO"]
        fn all_of_those_hold_on_a_real_server() {
            let server: &dyn Server = &Minio::start().unwrap();
            std::thread::scope(|scope| {
                $(
                    let thread = std::thread::Builder::new().name(stringify!($test).into());
                    thread.spawn_scoped(scope, || $module::$test(server)).unwrap();
                )*
            });
        }
    };
}

on_both_servers! {
    reading::an_object_is_a_store,
    reading::objects_and_local_files_share_a_stream,
    reading::a_missing_object_is_not_found,
    versions::a_replaced_or_deleted_object_fails_by_name,
    versions::an_object_that_is_replaced_inside_a_body_fails_by_name,
    versions::a_server_that_cannot_tell_versions_apart_is_refused,
    faults::passing_faults_cost_only_time,
    faults::lasting_faults_are_errors_that_say_what_happened,
    faults::a_server_that_ignores_ranges_is_refused,
    faults::throttling_slows_a_request_without_an_error,
    faults::a_hedge_that_fails_leaves_the_read_to_the_first_request,
    faults::a_body_that_is_whole_but_never_ends_is_enough,
    faults::a_request_that_hangs_is_sent_again,
}
