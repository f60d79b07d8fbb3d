//! The timing of a simulated device.

use crate::Error;
use std::{fmt, io::ErrorKind, str::FromStr, time::Duration};

/// A device with one first-come channel. A request of n bytes holds the channel for the longer of
/// 1 / `iops` and n / bandwidth, and completes one `latency` after leaving it.
///
/// Parses from `nvme`, `cloud`, `remote`, or `LATENCY,IOPS,MB/s` as in `2ms,8000,500`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    /// From leaving the channel to completing.
    pub latency: Duration,
    /// The most requests a second; not zero.
    pub iops: u64,
    /// The bandwidth, in millions of bytes a second; not zero.
    pub megabytes_per_second: u64,
}

/// Parsing refuses a longer latency, which keeps virtual time far from overflow.
const MAX_LATENCY: Duration = Duration::from_secs(3600);

impl Device {
    /// A local SSD: 80 µs, 200,000 IOPS, 3,000 MB/s.
    pub const NVME: Self = Self::new(Duration::from_micros(80), 200_000, 3000);
    /// A network block device: 1 ms, 16,000 IOPS, 1,000 MB/s.
    pub const CLOUD: Self = Self::new(Duration::from_millis(1), 16_000, 1000);
    /// An object store: 20 ms, 5,500 IOPS, 1,000 MB/s.
    pub const REMOTE: Self = Self::new(Duration::from_millis(20), 5500, 1000);
    /// The profiles above, by name.
    pub const PROFILES: [(&str, Self); 3] =
        [("nvme", Self::NVME), ("cloud", Self::CLOUD), ("remote", Self::REMOTE)];

    /// A device with these limits.
    ///
    /// # Panics
    /// If `iops` or `megabytes_per_second` is zero.
    pub const fn new(latency: Duration, iops: u64, megabytes_per_second: u64) -> Self {
        assert!(iops > 0 && megabytes_per_second > 0, "a device's rates must be above zero");
        Self { latency, iops, megabytes_per_second }
    }

    /// How long a request of `bytes` holds the channel, in picoseconds so that sums do not drift.
    pub fn channel_ps(&self, bytes: usize) -> u128 {
        let per_request = 1_000_000_000_000 / u128::from(self.iops);
        per_request.max(bytes as u128 * 1_000_000 / u128::from(self.megabytes_per_second))
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = |why: String| Error::new(ErrorKind::InvalidInput, why);
        if let Some((_, device)) = Self::PROFILES.iter().find(|(name, _)| *name == text.trim()) {
            return Ok(*device);
        }
        let [latency, iops, bandwidth] = text.split(',').map(str::trim).collect::<Vec<_>>()[..]
        else {
            let forms = "nvme, cloud, remote or LATENCY,IOPS,MB/s such as 2ms,8000,500";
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
        if let Some((name, _)) = Self::PROFILES.iter().find(|(_, device)| device == self) {
            return f.pad(name);
        }
        let latency = humantime::format_duration(self.latency);
        f.pad(&format!("{latency},{},{}", self.iops, self.megabytes_per_second))
    }
}
