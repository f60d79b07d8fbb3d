//! An object's URL, whose signature and password must show in no name or error. Nothing is opened,
//! so no request is made.
#![no_main]

use foreread_objects::Location;

const SECRET: &str = "hush7hush";
/// With the first, no client needs credentials. The second spares it loading the system's certificates.
const SETTINGS: [(&str, &str); 3] = [
    ("skip_signature", "true"),
    ("allow_invalid_certificates", "true"),
    ("azure_storage_account_name", "account"),
];

/// All that a user could be shown of `url`, and of `relative` within it.
fn shown(url: &str, relative: &str) -> String {
    match Location::parse_with(url, SETTINGS).and_then(|folder| folder.join(relative)) {
        Ok(location) => format!("{location:?}"),
        Err(error) => format!("{error} {error:?}"),
    }
}

libfuzzer_sys::fuzz_target!(
    // Google's client would look there for the credentials of whoever runs this.
    // SAFETY: no other thread has started.
    init: unsafe { std::env::remove_var("HOME") },
    |input: &str| {
        let (url, relative) = input.split_once('\n').unwrap_or((input, ""));
        shown(url, relative);
        if input.contains(SECRET) {
            return;
        }
        let with_password = url
            .split_once("://")
            .map(|(scheme, rest)| format!("{scheme}://user:{SECRET}@{rest}"));
        for url in with_password.into_iter().chain([format!("{url}?signature={SECRET}")]) {
            let shown = shown(&url, relative);
            assert!(!shown.contains(SECRET), "{url:?} is shown as {shown}");
        }
    }
);
