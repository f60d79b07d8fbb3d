//! Saying why a request failed, without giving away a secret.
//!
//! `object_store`'s messages quote the request's URL, which may be signed, and the server's answer,
//! in which S3 repeats the access key and the session token. So none of its errors is passed on.

use std::{error::Error, io::ErrorKind, iter};

use bufmgr::pageio;
use object_store::{
    RetryError,
    client::{HttpError, HttpErrorKind},
};

/// A failed request, as far as it may be told.
pub(crate) struct Failure {
    pub(crate) class: Class,
    pub(crate) cause: pageio::Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// There is no such object, or not in the version that was asked for.
    Gone,
    /// The server asks for fewer requests.
    Throttled,
    /// The object ends before the range begins.
    PastEnd,
    /// The answer was of no use.
    BadAnswer,
    Other,
}

fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn root_cause<'e>(error: &'e (dyn Error + 'static)) -> &'e dyn Error {
    causes(error).last().unwrap_or(error)
}

/// Why a client could not be built. For most causes, such as a machine without CA certificates,
/// `error` itself says only "builder error".
#[cfg(feature = "urls")]
pub(crate) fn why_not_built(error: object_store::Error) -> String {
    let (message, root) = (error.to_string(), root_cause(&error).to_string());
    if message.contains(&root) { message } else { format!("{message}: {root}") }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        let answer = causes(&error).find_map(|it| it.downcast_ref::<RetryError>());
        let transport = causes(&error).find_map(|it| it.downcast_ref::<HttpError>());
        let is_missing = causes(&error)
            .any(|it| matches!(it.downcast_ref(), Some(object_store::Error::NotFound { .. })));
        let (class, kind, message) = match (answer.and_then(RetryError::status), transport) {
            (Some(status), _) => {
                let (class, kind) = match status.as_u16() {
                    // A service for credentials may answer 404 too, which says nothing of the object.
                    404 if is_missing => (Class::Gone, ErrorKind::NotFound),
                    412 => (Class::Gone, ErrorKind::NotFound),
                    429 | 503 => (Class::Throttled, ErrorKind::ResourceBusy),
                    416 => (Class::PastEnd, ErrorKind::InvalidData),
                    401 | 403 => (Class::Other, ErrorKind::PermissionDenied),
                    _ => (Class::Other, ErrorKind::Other),
                };
                let code = answer.and_then(|it| error_code(it.body()?));
                let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
                (class, kind, format!("the server answered {status}{code}"))
            }
            (None, Some(transport)) => {
                let kind = match transport.kind() {
                    HttpErrorKind::Timeout => ErrorKind::TimedOut,
                    HttpErrorKind::Connect => ErrorKind::NotConnected,
                    _ => ErrorKind::Other,
                };
                (Class::Other, kind, format!("the request failed: {}", root_cause(transport)))
            }
            _ if matches!(error, object_store::Error::NotSupported { .. }) => (
                Class::BadAnswer,
                ErrorKind::Unsupported,
                "the answer is not the range that was asked for".into(),
            ),
            // A redirect that leads nowhere, which has no status.
            _ if answer.is_some() => (Class::Other, ErrorKind::Other, error.to_string()),
            _ => {
                use object_store::Error as E;
                let (class, kind) = match error {
                    E::NotFound { .. } | E::Precondition { .. } => {
                        (Class::Gone, ErrorKind::NotFound)
                    }
                    E::PermissionDenied { .. } | E::Unauthenticated { .. } => {
                        (Class::Other, ErrorKind::PermissionDenied)
                    }
                    _ => (Class::BadAnswer, ErrorKind::Other),
                };
                (class, kind, error.to_string())
            }
        };
        Self { class, cause: pageio::Error::new(kind, without_signatures(&message)) }
    }
}

/// The name that S3, Google and Azure give an error in their answer, such as `SlowDown`.
fn error_code(body: &str) -> Option<&str> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    (code.len() <= 64 && code.bytes().all(|it| it.is_ascii_alphanumeric())).then_some(code)
}

/// `text` without the user, password, query and fragment of any URL in it, so that it may be shown.
/// A URL is taken to end at the next space.
pub fn without_signatures(text: &str) -> String {
    let words = text.split(' ').map(|word| match word.contains("://") {
        true => public_part(word),
        false => word.to_owned(),
    });
    words.collect::<Vec<_>>().join(" ")
}

/// A URL, which may be malformed, without its user, password, query and fragment.
pub(crate) fn public_part(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    // A secret key may have a slash in it, so a colon that is not a port's marks one too.
    // A bucket has no port.
    let is_web = scheme.to_ascii_lowercase().contains("http");
    let is_port = |text: &str| is_web && text.parse::<u16>().is_ok();
    let authority = rest.split('/').next().unwrap_or_default();
    let has_password = !authority.starts_with('[')
        && authority.split_once(':').is_some_and(|(_, after)| !is_port(after));
    let public = match rest.rsplit_once('@') {
        Some((_, after)) if has_password => after,
        None if has_password && url.contains('@') => "",
        _ => &rest[authority.rfind('@').map_or(0, |at| at + 1)..],
    };
    format!("{scheme}{public}")
}
