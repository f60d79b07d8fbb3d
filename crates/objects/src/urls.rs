//! From a URL and the usual variables to a client.

use std::{env, io::ErrorKind, sync::Arc};

use bufmgr::Result;
use object_store::{
    ClientOptions, ObjectStore,
    http::HttpBuilder,
    path::{self, Path},
};
use url::Url;

use crate::{
    Location,
    failure::{public_part, why_not_built, without_signatures},
    location::cannot_open,
};

/// Each scheme, and how the names of its variables begin.
const SCHEMES: [(&str, Option<&str>); 5] = [
    ("s3", Some("AWS_")),
    ("gs", Some("GOOGLE_")),
    ("az", Some("AZURE_")),
    ("http", None),
    ("https", None),
];

fn scheme_of(url: &str) -> Option<(&'static str, Option<&'static str>)> {
    let (scheme, _) = url.split_once("://")?;
    SCHEMES.into_iter().find(|(known, _)| scheme.eq_ignore_ascii_case(known))
}

impl Location {
    /// Whether `text` begins as the URLs do that [`parse`](Self::parse) takes.
    pub fn is_url(text: &str) -> bool {
        scheme_of(text).is_some()
    }

    /// The object or folder at an `s3://`, `gs://`, `az://`, `http://` or `https://` URL. The first
    /// three are configured by the process's `AWS_*`, `GOOGLE_*` and `AZURE_*` variables. The last
    /// two are fetched as they are, so they may be signed. It makes no request.
    ///
    /// If the process has no default cryptography for `rustls` yet, this makes it `ring`.
    ///
    /// # Errors
    /// If the URL or a variable is malformed, or the machine has no CA certificates. Every client
    /// loads those, even one for plain HTTP.
    pub fn parse(url: &str) -> Result<Self> {
        let prefix = scheme_of(url).and_then(|(_, prefix)| prefix);
        // Azure's hosts set one variable that lacks the prefix.
        let is_meant = |name: &str| {
            prefix.is_some_and(|it| {
                name.starts_with(it) || (it, name) == ("AZURE_", "IDENTITY_ENDPOINT")
            })
        };
        let variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| is_meant(name));
        Self::parse_with(url, variables)
    }

    /// As [`parse`](Self::parse), with `settings` in place of the process's variables. They have
    /// the same names, in either case, or any other that `object_store`'s builders know.
    ///
    /// # Errors
    /// As for `parse`.
    pub fn parse_with(
        url: &str,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Result<Self> {
        let settings: Vec<(String, String)> = settings
            .into_iter()
            .map(|(name, value)| (name.as_ref().to_ascii_lowercase(), value.into()))
            .collect();
        let name = public_part(url);
        let Client { store, path, exact_store } = client_for(url, &settings).map_err(|why| {
            cannot_open(&name, ErrorKind::InvalidInput, without_secrets(&why, &settings))
        })?;
        let is_web = scheme_of(url).is_some_and(|(_, variables)| variables.is_none());
        let is_folder = !is_web && url.ends_with('/');
        Ok(Self { is_web, is_folder, exact_store, ..Self::named(store, path, &name)? })
    }
}

/// The parts of a [`Location`] that follow from its URL.
struct Client {
    store: Arc<dyn ObjectStore>,
    path: Path,
    exact_store: Option<Arc<dyn ObjectStore>>,
}

fn client_for(text: &str, settings: &[(String, String)]) -> Result<Client, String> {
    let Some((_, variables)) = scheme_of(text) else {
        return Err("it is not an s3://, gs://, az://, http:// or https:// URL".into());
    };
    let url = Url::parse(text).map_err(|why| format!("it is not a valid URL: {why}"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL may not hold a user or a password".into());
    }
    // Another may be there already, and is then used.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but is far quicker to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match variables {
        None => web_client(url, settings),
        Some(variables) => bucket_client(text, &url, variables, settings),
    }
}

/// The whole URL is the store's root, so that a signed one is sent exactly as it is.
fn web_client(url: Url, settings: &[(String, String)]) -> Result<Client, String> {
    let store_at = |root: Url| -> Result<Arc<dyn ObjectStore>, String> {
        let options = ClientOptions::new().with_allow_http(root.scheme() == "http");
        let builder = HttpBuilder::new().with_url(root).with_client_options(options);
        let known = settings.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        let builder = known.fold(builder, |builder, (key, value)| builder.with_config(key, value));
        Ok(Arc::new(builder.build().map_err(why_not_built)?))
    };
    let mut folder = url.clone();
    folder.path_segments_mut().map_err(|()| "it has no path")?.pop_if_empty();
    let exact_store = (folder != url).then(|| store_at(url)).transpose()?;
    Ok(Client { store: store_at(folder)?, path: Path::default(), exact_store })
}

/// `url` is what `text` parses to, and the names of its variables begin with `variables`.
fn bucket_client(
    text: &str,
    url: &Url,
    variables: &str,
    settings: &[(String, String)],
) -> Result<Client, String> {
    if url.host_str().is_none_or(str::is_empty) {
        return Err("it names no bucket".into());
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(format!(
            "write ? and # in a name as %3F and %23, and give settings in {variables}* variables"
        ));
    }
    // A parsed URL has lost its tabs, its last spaces and the folders before a `..`, and so may
    // name another object. The name is therefore taken from the text.
    let (_, rest) = text.split_once("://").expect("it has a scheme");
    let (bucket, name) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.contains(':') {
        return Err(format!(
            "a bucket's name has no colon: give a server's address in {variables}* variables"
        ));
    }
    if name.starts_with('/') {
        return Err("its name begins with an empty path segment".into());
    }
    let path = Path::from_url_path(name).map_err(|why| match why {
        path::Error::BadSegment { .. } => {
            "its name has . or .. for a folder, or has a control character".into()
        }
        why => why.to_string(),
    })?;

    let is_other_clouds = |name: &str| {
        let prefixes = SCHEMES.into_iter().filter_map(|(_, prefix)| prefix);
        prefixes.filter(|&it| it != variables).any(|it| name.to_ascii_uppercase().starts_with(it))
    };
    let ours = settings.iter().filter(|(name, _)| !is_other_clouds(name));
    ours.clone().try_for_each(|(name, value)| check_setting(name, value))?;
    // Whoever names a plain endpoint means it. Their own setting comes later, and so counts.
    let is_plain = ours.clone().any(|(name, it)| is_endpoint(name) && it.starts_with("http://"));
    let allow_http = is_plain.then_some(("allow_http", "true"));
    let settings = ours.map(|(name, value)| (&**name, &**value));
    let (store, _) = object_store::parse_url_opts(url, allow_http.into_iter().chain(settings))
        .map_err(why_not_built)?;
    Ok(Client { store: store.into(), path, exact_store: None })
}

fn is_endpoint(name: &str) -> bool {
    let names = ["aws_", "azure_storage_", "azure_"].map(|it| name.strip_prefix(it));
    let name = names.into_iter().flatten().next().unwrap_or(name);
    matches!(name, "endpoint" | "endpoint_url" | "endpoint_url_s3")
}

/// Refuses what a builder would take, only for each request to fail without naming it.
fn check_setting(name: &str, value: &str) -> Result<(), String> {
    let is_one_line =
        ["access_key_id", "access_key", "token", "region"].iter().any(|it| name.ends_with(it));
    let fault = if is_endpoint(name) && !value.contains("://") {
        "must be a URL that begins with https or http"
    } else if is_one_line && value.contains(char::is_control) {
        "has a line break or another control character in it"
    } else {
        return Ok(());
    };
    Err(format!("{} {fault}", name.to_ascii_uppercase()))
}

/// A builder's complaint may quote the setting that it could not understand.
fn without_secrets(message: &str, settings: &[(String, String)]) -> String {
    // A key is easily put where the path of its file belongs.
    let words = ["key", "secret", "token", "credentials", "service_account"];
    let is_secret = |name: &str| words.iter().any(|word| name.contains(word));
    let secrets = settings.iter().filter(|(name, it)| is_secret(name) && !it.trim().is_empty());
    let hide = |message: String, (name, value): &(String, String)| {
        message.replace(value.trim(), &format!("<{name}>"))
    };
    // After these words the parser of JSON quotes what it found, which may come from a file.
    let message = message.split_inclusive("invalid type").next().unwrap_or(message);
    without_signatures(&secrets.fold(message.to_owned(), hide))
}
