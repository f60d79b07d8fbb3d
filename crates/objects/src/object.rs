//! One version of one object, as a store.

use std::{
    fmt,
    io::ErrorKind,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bufmgr::{
    pageio,
    pagestore::{Direction, PageStore, Result, StoreInfo, Transfer},
};
use object_store::{GetOptions, GetResult, ObjectMeta};
use tokio::sync::SetOnce;

use crate::{
    Location, download,
    failure::{Class, Failure},
    service::MAX_DEPTH,
};

/// The version of an object that [`Location::open`] found. Give it to `Pool::attach`.
///
/// Every request names that version, and every answer is checked against it. Once the object has
/// been replaced or deleted, reads fail with `Error::Replaced`; pages in the pool stay readable.
/// Closing its file cancels the requests in flight.
pub struct Object(Arc<Version>);

pub(crate) struct Version {
    pub(crate) location: Location,
    /// It has a strong ETag.
    pub(crate) meta: ObjectMeta,
    /// It only saves requests that would fail, so it is Relaxed.
    pub(crate) is_replaced: AtomicBool,
    pub(crate) closed: SetOnce<()>,
}

impl Location {
    pub(crate) async fn get(&self, options: GetOptions) -> Result<GetResult, Failure> {
        self.service.counters.requests.fetch_add(1, Relaxed);
        let store = self.exact_store.as_ref().unwrap_or(&self.service.store);
        Ok(store.get_opts(&self.path, options).await?)
    }

    /// As `get`, and again for as long as throttling only holds it up.
    async fn get_in_turn(&self, options: GetOptions) -> Result<GetResult, Failure> {
        loop {
            let progress = self.service.progress();
            match self.get(options.clone()).await {
                Err(failure) if self.service.is_worth_repeating(&failure, progress) => {}
                outcome => return outcome,
            }
        }
    }
}

impl Object {
    /// It asks for the first byte, not for the headers alone: a URL that is signed for GET refuses
    /// HEAD, and this shows at once whether the server honours ranges.
    pub(crate) async fn open(location: Location) -> Result<Self, pageio::Error> {
        let refuse = |why| Err(pageio::Error::new(ErrorKind::Unsupported, why));
        let is_bucket = location.path.as_ref().is_empty() && !location.is_web;
        if is_bucket || location.is_folder {
            let why =
                format!("it is a {}, not an object", if is_bucket { "bucket" } else { "folder" });
            return Err(pageio::Error::new(ErrorKind::IsADirectory, why));
        }
        let connection = location.service.connections.acquire().await;
        let meta = match location.get_in_turn(GetOptions::new().with_range(Some(0..1))).await {
            Ok(answer) => {
                let meta = answer.meta.clone();
                // The connection is used again only if its body has been read.
                let _ = answer.bytes().await;
                meta
            }
            // An empty object has no first byte. The body of any other is dropped unread.
            Err(Failure { class: Class::PastEnd | Class::BadAnswer, cause }) => {
                match location.get_in_turn(GetOptions::new()).await.map_err(|it| it.cause)?.meta {
                    meta if meta.size == 0 => meta,
                    _ => return refuse(format!("the server does not honour ranges: {cause}")),
                }
            }
            Err(failure) => return Err(failure.cause),
        };
        drop(connection);
        location.service.counters.opens.fetch_add(1, Relaxed);
        if meta.e_tag.as_ref().is_none_or(|tag| tag.is_empty() || tag.starts_with("W/")) {
            let why = "the server gives it no strong ETag, so its versions cannot be told apart";
            return refuse(why.into());
        }
        let (is_replaced, closed) = Default::default();
        Ok(Self(Arc::new(Version { location, meta, is_replaced, closed })))
    }

    /// Its length, ETag, version and time, as the store gave them when it was opened.
    pub fn meta(&self) -> &ObjectMeta {
        &self.0.meta
    }

    /// Whether a read has found it replaced or deleted. All later reads then fail, even if the same
    /// bytes are put back. To ask this of an attached object, attach an `Arc` of it.
    pub fn is_replaced(&self) -> bool {
        self.0.is_replaced.load(Relaxed)
    }
}

impl PageStore for Object {
    fn info(&self) -> StoreInfo {
        let location = &self.0.location;
        let mut info = StoreInfo::new(&location.name);
        info.device = Some(location.service.device);
        info.first_guess = Some(location.first_guess);
        info.max_depth = MAX_DEPTH;
        info
    }

    fn length(&self) -> Result<u64> {
        if self.0.closed.get().is_some() {
            let why = "its file was closed; open the object again for another";
            return Err(pageio::Error::new(ErrorKind::NotConnected, why).into());
        }
        Ok(self.0.meta.size)
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        for transfer in transfers {
            if transfer.direction() == Direction::Write {
                let cause = pageio::Error::new(ErrorKind::Unsupported, "an object is read-only");
                transfer.complete(Err(cause.into()));
            } else {
                self.0.location.service.runtime.spawn(download::read(self.0.clone(), transfer));
            }
        }
    }

    fn close(&self) {
        let _ = self.0.closed.set(());
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Object").field(&self.0.location.name).finish()
    }
}
