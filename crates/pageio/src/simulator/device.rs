//! The timing of a simulated device.

use crate::Error;
use std::{fmt, io::ErrorKind, str::FromStr, time::Duration};

/// A device with one first-come channel. A request of n bytes holds the channel for the longer of
/// 1 / `iops` and n / bandwidth, and completes one `latency` after leaving it.
///
/// Parses from a name in [`NAMED`](Self::NAMED), or from `LATENCY,IOPS,MB/s` as in `2ms,8000,500`.
/// The other fields have no text form. They are off in [`new`](Self::new); set them like this:
///
/// ```
/// use pageio::{Device, Share};
/// use std::time::Duration;
///
/// let fast_reads = Some(Share::percent(7, Duration::from_micros(15)));
/// let two_speeds = Device { fast_reads, ..Device::REMOTE };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    /// From leaving the channel to completing.
    pub latency: Duration,
    /// The most requests a second; not zero.
    pub iops: u64,
    /// The bandwidth, in millions of bytes a second; not zero.
    pub megabytes_per_second: u64,
    /// The bandwidth of one request; not zero. A transfer that this limit slows holds the channel
    /// no longer for it, so others can use the rest.
    pub request_megabytes_per_second: Option<u64>,
    /// Requests that take this much longer.
    pub tail: Option<Share>,
    /// Reads that take only this long and skip the channel, as if a cache had answered them.
    pub fast_reads: Option<Share>,
    /// The time that each submit takes its caller, however many requests it holds.
    pub submit_cost: Duration,
    /// Unless zero, completions are held back until the next multiple of this, and so come in batches.
    pub completion_interval: Duration,
}

/// A share of a [`Device`]'s requests, picked by the simulator's seed, and a time that applies to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Share {
    /// How many in a million requests.
    pub per_million: u32,
    /// The time.
    pub time: Duration,
}

impl Share {
    /// `percent` in a hundred requests.
    pub const fn percent(percent: u32, time: Duration) -> Self {
        Self { per_million: percent.saturating_mul(10_000), time }
    }

    /// Its time, if the next request is one of the share.
    pub(super) fn draw(self, rng: &mut fastrand::Rng) -> Option<Duration> {
        (rng.u32(..1_000_000) < self.per_million).then_some(self.time)
    }
}

/// Parsing refuses a longer latency, which keeps virtual time far from overflow.
const MAX_LATENCY: Duration = Duration::from_secs(3600);

impl Device {
    /// A local SSD: 80 µs, 200,000 IOPS, 3,000 MB/s.
    pub const NVME: Self = Self::new(Duration::from_micros(80), 200_000, 3000);
    /// A network block device: 1 ms, 16,000 IOPS, 1,000 MB/s.
    pub const CLOUD: Self = Self::new(Duration::from_millis(1), 16_000, 1000);
    /// A distant store: 20 ms, 5,500 IOPS, 1,000 MB/s.
    pub const REMOTE: Self = Self::new(Duration::from_millis(20), 5500, 1000);
    /// A cloud volume at its base rates: 600 µs, 3,000 IOPS, 125 MB/s.
    pub const GP3: Self = Self::new(Duration::from_micros(600), 3000, 125);
    /// A spinning disk: 8 ms, 150 IOPS, 150 MB/s.
    pub const HDD: Self = Self::new(Duration::from_millis(8), 150, 150);
    /// An object store: 30 ms, 3,500 IOPS, 1,000 MB/s but 80 MB/s for one request. One request in
    /// a hundred takes 200 ms more.
    pub const OBJECT: Self = Self {
        request_megabytes_per_second: Some(80),
        tail: Some(Share::percent(1, Duration::from_millis(200))),
        ..Self::new(Duration::from_millis(30), 3500, 1000)
    };
    /// Every profile, by name.
    pub const NAMED: [(&str, Self); 6] = {
        let [nvme, cloud, remote] = Self::PROFILES;
        [nvme, cloud, remote, ("gp3", Self::GP3), ("hdd", Self::HDD), ("object", Self::OBJECT)]
    };
    /// The three profiles that span the range of latencies, by name.
    pub const PROFILES: [(&str, Self); 3] =
        [("nvme", Self::NVME), ("cloud", Self::CLOUD), ("remote", Self::REMOTE)];

    /// A device with these limits.
    ///
    /// # Panics
    /// If `iops` or `megabytes_per_second` is zero.
    pub const fn new(latency: Duration, iops: u64, megabytes_per_second: u64) -> Self {
        assert!(iops > 0 && megabytes_per_second > 0, "a device's rates must be above zero");
        Self {
            latency,
            iops,
            megabytes_per_second,
            request_megabytes_per_second: None,
            tail: None,
            fast_reads: None,
            submit_cost: Duration::ZERO,
            completion_interval: Duration::ZERO,
        }
    }

    /// How long a request of `bytes` holds the channel, in picoseconds so that sums do not drift.
    pub fn channel_ps(&self, bytes: usize) -> u128 {
        let per_request = 1_000_000_000_000 / u128::from(self.iops);
        per_request.max(bytes_ps(bytes, self.megabytes_per_second))
    }

    /// How long a request of `bytes` takes from entering the channel until its latency starts.
    pub fn transfer_ps(&self, bytes: usize) -> u128 {
        let alone_ps = self.request_megabytes_per_second.map_or(0, |rate| bytes_ps(bytes, rate));
        self.channel_ps(bytes).max(alone_ps)
    }
}

fn bytes_ps(bytes: usize, megabytes_per_second: u64) -> u128 {
    bytes as u128 * 1_000_000 / u128::from(megabytes_per_second)
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = |why: String| Error::new(ErrorKind::InvalidInput, why);
        if let Some((_, device)) = Self::NAMED.iter().find(|(name, _)| *name == text.trim()) {
            return Ok(*device);
        }
        let [latency, iops, bandwidth] = text.split(',').map(str::trim).collect::<Vec<_>>()[..]
        else {
            let names = Self::NAMED.map(|(name, _)| name).join(", ");
            let forms = format!("{names} or LATENCY,IOPS,MB/s such as 2ms,8000,500");
            return Err(wrong(format!("{text:?} is not {forms}")));
        };
        let latency = humantime::parse_duration(latency)
            .ok()
            .filter(|latency| *latency <= MAX_LATENCY)
            .ok_or_else(|| {
                wrong(format!("latency {latency:?} is not a time such as 80us or 2ms, up to 1h"))
            })?;
        let rate = |name, text: &str| {
            let rate = text.parse().ok().filter(|rate| *rate > 0);
            rate.ok_or_else(|| wrong(format!("{name} {text:?} is not a whole number above zero")))
        };
        Ok(Self::new(latency, rate("IOPS", iops)?, rate("MB/s", bandwidth)?))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((name, _)) = Self::NAMED.iter().find(|(_, device)| device == self) {
            return f.pad(name);
        }
        let latency = humantime::format_duration(self.latency);
        f.pad(&format!("{latency},{},{}", self.iops, self.megabytes_per_second))
    }
}
