//! Servers on loopback, for the tests and benchmarks of object storage.
//!
//! A [`Proxy`] stands before a server, counts what passes, and delays or spoils it. The server is
//! either an [`Origin`], which needs nothing installed, or a real one, [`Minio`]; both are a [`Server`].
//!
//! Every client must be given its endpoint and keys, as [`settings`] does. Without keys it would
//! ask a cloud's metadata address for some.
#![forbid(unsafe_code)]

mod http;
mod minio;
mod origin;
mod proxy;

use std::net::SocketAddr;

use foreread_objects::Location;

pub use self::{
    http::Head,
    minio::Minio,
    origin::Origin,
    proxy::{Counts, Fault, Link, Proxy},
};

/// The bucket that every server starts with.
pub const BUCKET: &str = "bucket";
/// The access key of a [`Minio`]. An [`Origin`] takes any.
pub const ACCESS_KEY: &str = "RIGACCESSKEY";
/// Its secret key, which is also valid Base64, as Azure's keys must be.
pub const SECRET_KEY: &str = "RigSecretKey0123";

/// A server that has [`BUCKET`]. Its methods panic if it fails.
pub trait Server: Sync {
    /// Where it listens.
    fn address(&self) -> SocketAddr;

    /// Adds or replaces an object of the bucket.
    fn put(&self, name: &str, bytes: Vec<u8>);

    /// Deletes an object of the bucket.
    fn delete(&self, name: &str);
}

/// [`BUCKET`] as an `s3://` URL of `server`, with a client of its own.
pub fn bucket_at(server: SocketAddr) -> Location {
    Location::parse_with(&format!("s3://{BUCKET}"), settings(server))
        .expect("the settings are valid")
}

/// The variables that lead a client of S3, Google Cloud Storage or Azure to `server`, with keys.
pub fn settings(server: SocketAddr) -> Vec<(&'static str, String)> {
    let endpoint = format!("http://{server}");
    let google_key = format!(
        r#"{{"gcs_base_url": "{endpoint}", "disable_oauth": true, "client_email": "",
            "private_key": "", "private_key_id": ""}}"#
    );
    vec![
        ("AWS_ENDPOINT_URL", endpoint.clone()),
        ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
        ("AWS_REGION", "us-east-1".into()),
        ("GOOGLE_BASE_URL", endpoint.clone()),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", google_key),
        ("AZURE_STORAGE_ENDPOINT", endpoint),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account".into()),
        ("AZURE_STORAGE_ACCOUNT_KEY", SECRET_KEY.into()),
    ]
}
