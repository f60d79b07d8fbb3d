//! What a policy model reads from.

use std::time::Duration;

use anyhow::Result;
use pageio::Device;

/// The number of a read, counted from 0.
pub type Ticket = usize;

/// Somewhere to send reads.
pub trait Disk {
    /// Starts reading `pages` pages from `block`.
    fn issue(&mut self, block: u64, pages: usize) -> Ticket;

    /// Whether a read has finished.
    fn is_done(&mut self, ticket: Ticket) -> Result<bool>;

    /// Waits for a read, and says whether it had to.
    fn wait(&mut self, ticket: Ticket) -> Result<bool>;
}

/// How long a read of `bytes` holds a device's channel.
pub fn channel_time(device: Device, bytes: usize) -> Duration {
    Duration::from_nanos_u128(device.channel_ps(bytes) / 1000)
}

/// The timing of a simulated device without its bytes, which makes a model's run quick.
#[derive(Debug)]
pub struct Timing {
    device: Device,
    page_size: usize,
    channel_free: Duration,
    done: Vec<Duration>,
    /// The virtual time.
    pub now: Duration,
    /// The reads' times in flight, added up.
    pub in_flight: Duration,
}

impl Timing {
    /// An idle device at time 0.
    pub fn new(device: Device, page_size: usize) -> Timing {
        let zero = Duration::ZERO;
        Timing {
            device,
            page_size,
            channel_free: zero,
            done: Vec::new(),
            now: zero,
            in_flight: zero,
        }
    }
}

impl Disk for Timing {
    fn issue(&mut self, _: u64, pages: usize) -> Ticket {
        self.channel_free =
            self.channel_free.max(self.now) + channel_time(self.device, pages * self.page_size);
        let done = self.channel_free + self.device.latency;
        self.in_flight += done - self.now;
        self.done.push(done);
        self.done.len() - 1
    }

    fn is_done(&mut self, ticket: Ticket) -> Result<bool> {
        Ok(self.done[ticket] <= self.now)
    }

    fn wait(&mut self, ticket: Ticket) -> Result<bool> {
        let waited = !self.is_done(ticket)?;
        self.now = self.now.max(self.done[ticket]);
        Ok(waited)
    }
}
