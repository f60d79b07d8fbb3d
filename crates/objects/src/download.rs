//! One read of an object: its requests, and copying their bodies into the pool.
//!
//! A read is filled from its front. Each request asks for all that is still missing, and writes only
//! past what has been filled. So a hedge, or the request after a short body, carries on from where
//! the first had got to, and two may run at once.

use std::{
    future::pending,
    io::ErrorKind,
    ops::Range,
    pin::pin,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Instant,
};

use bufmgr::{
    pageio,
    pagestore::{Error, Result, Transfer},
};
use futures_util::{StreamExt, future::select};
use object_store::GetOptions;

use crate::{
    failure::{Class, Failure},
    lock,
    object::Version,
};

/// Carries out `transfer`, and completes it.
pub(crate) async fn read(object: Arc<Version>, mut transfer: Transfer) {
    let start = transfer.offset().min(object.meta.size);
    let end = start.saturating_add(transfer.len() as u64).min(object.meta.size);
    let filling = Mutex::new(Filling { transfer: &mut transfer, missing: start..end });
    let download = Download { object: &object, filling };
    let closed = async {
        object.closed.wait().await;
        Err(pageio::Error::new(ErrorKind::Other, "its file was closed").into())
    };
    let outcome = first_of(closed, download.with_hedge()).await;
    transfer.complete(outcome.map(|()| (end - start) as usize));
}

/// The outcome of whichever finishes first. The other is dropped.
async fn first_of<T>(one: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    select(pin!(one), pin!(other)).await.factor_first().0
}

struct Filling<'t> {
    transfer: &'t mut Transfer,
    /// Offsets in the object.
    missing: Range<u64>,
}

impl Filling<'_> {
    /// Takes what is missing from `bytes`, which start at `offset`, and not past what is missing.
    fn write(&mut self, offset: u64, bytes: &[u8]) {
        let within = |at: u64| (at - offset).min(bytes.len() as u64) as usize;
        let mut fresh = &bytes[within(self.missing.start)..within(self.missing.end)];
        let mut to_skip = (self.missing.start - self.transfer.offset()) as usize;
        self.missing.start += fresh.len() as u64;
        for part in self.transfer.parts_mut() {
            let skipped = to_skip.min(part.len());
            let (now, later) = fresh.split_at(fresh.len().min(part.len() - skipped));
            part[skipped..][..now.len()].copy_from_slice(now);
            (to_skip, fresh) = (to_skip - skipped, later);
            if fresh.is_empty() {
                break;
            }
        }
    }
}

struct Download<'d> {
    object: &'d Version,
    /// Both requests run in one task, so the lock is never waited for.
    filling: Mutex<Filling<'d>>,
}

impl Download<'_> {
    fn missing(&self) -> Range<u64> {
        lock(&self.filling).missing.clone()
    }

    async fn with_hedge(&self) -> Result<()> {
        let service = &self.object.location.service;
        let bytes = self.missing().count();
        if bytes == 0 {
            return Ok(());
        }
        let _connection = service.connections.acquire().await;
        let (start, patience) = (Instant::now(), lock(&service.hedging).patience(bytes));
        let hedge = async {
            tokio::time::sleep(patience).await;
            if self.missing().is_empty() {
                // Only the end of the first body is late, and it holds nothing more.
                return Ok(());
            }
            if !lock(&service.hedging).try_spend() {
                pending::<()>().await;
            }
            service.counters.hedges.fetch_add(1, Relaxed);
            match self.fill().await {
                // The first request may still succeed, and otherwise gives its own error.
                Err(_) if !self.object.is_replaced.load(Relaxed) => pending().await,
                outcome => outcome,
            }
        };
        first_of(self.fill(), hedge).await?;
        lock(&service.hedging).note_read(bytes, start.elapsed());
        Ok(())
    }

    /// Makes requests until nothing is missing.
    async fn fill(&self) -> Result<()> {
        let Version { location, is_replaced, .. } = self.object;
        while !is_replaced.load(Relaxed) {
            let (wanted, progress) = (self.missing(), location.service.progress());
            match self.request(wanted.clone()).await {
                _ if self.missing().is_empty() => return Ok(()),
                Ok(()) if self.missing() != wanted => {}
                Ok(()) => {
                    let why = format!("the server sent none of the bytes {wanted:?}");
                    return Err(pageio::Error::new(ErrorKind::UnexpectedEof, why).into());
                }
                Err(Failure { class: Class::Gone | Class::PastEnd, .. }) => {
                    is_replaced.store(true, Relaxed)
                }
                Err(failure) if location.service.is_worth_repeating(&failure, progress) => {}
                Err(failure) => return Err(failure.cause.into()),
            }
        }
        Err(Error::Replaced { path: location.name.clone() })
    }

    /// One request, whose body may end early.
    async fn request(&self, wanted: Range<u64>) -> Result<(), Failure> {
        let Version { location, meta, .. } = self.object;
        let options =
            GetOptions::new().with_range(Some(wanted.clone())).with_if_match(meta.e_tag.clone());
        let answer = location.get(options).await?;
        // Not every server heeds the condition.
        if (&answer.meta.e_tag, answer.meta.size) != (&meta.e_tag, meta.size) {
            let cause = pageio::Error::new(ErrorKind::NotFound, "another version was sent");
            return Err(Failure { class: Class::Gone, cause });
        }
        if answer.range != wanted {
            let why = format!("the store sent bytes {:?} for {wanted:?}", answer.range);
            let cause = pageio::Error::new(ErrorKind::InvalidData, why);
            return Err(Failure { class: Class::BadAnswer, cause });
        }
        // The body is read to its end, or its connection could not be used again.
        let (mut body, mut offset) = (answer.into_stream(), wanted.start);
        while let Some(bytes) = body.next().await.transpose()? {
            location.service.counters.bytes.fetch_add(bytes.len() as u64, Relaxed);
            lock(&self.filling).write(offset, &bytes);
            offset += bytes.len() as u64;
            if offset > wanted.end {
                break;
            }
        }
        Ok(())
    }
}
