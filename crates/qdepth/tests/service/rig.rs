//! A pool on a simulated device or on the real disk, and the process's recorder.

use std::io::Seek;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bufmgr::pageio::{Device, Simulator};
use bufmgr::{Access, File, FileOptions, Pool};
use qdepth::{Recorder, Report, WhenBehind};
use tracing_subscriber::prelude::*;

pub const PAGE: usize = 4096;
pub const PAGES: u64 = 8192;

static RECORDER: LazyLock<Mutex<Recorder>> = LazyLock::new(|| {
    let (layer, recorder) = qdepth::on_demand();
    tracing_subscriber::registry().with(layer).init();
    Mutex::new(recorder)
});

pub struct Rig {
    pub pool: Pool,
    pub simulator: Option<Arc<Simulator>>,
    data: tempfile::NamedTempFile,
    pub recorder: MutexGuard<'static, Recorder>,
}

impl Rig {
    pub fn simulated(frames: usize) -> Self {
        Self::new(frames, Some(Arc::new(Simulator::new(Device::CLOUD))))
    }

    pub fn real(frames: usize) -> Self {
        Self::new(frames, None)
    }

    fn new(frames: usize, simulator: Option<Arc<Simulator>>) -> Self {
        let recorder = RECORDER.lock().unwrap_or_else(PoisonError::into_inner);
        let data = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut pool = Pool::builder().page_size(PAGE).memory(frames * PAGE);
        if let Some(simulator) = &simulator {
            pool = pool.engine(simulator.clone());
            data.as_file().set_len(PAGES * PAGE as u64).unwrap();
        } else {
            std::fs::write(&data, vec![1; PAGES as usize * PAGE]).unwrap();
            data.as_file().sync_all().unwrap();
        }
        let pool = pool.pin_timeout(Duration::from_secs(20)).build().unwrap();
        Self { pool, simulator, data, recorder }
    }

    pub fn open<A: Access>(&self, options: FileOptions<A>) -> File<A> {
        self.pool.open(self.data.path(), options).unwrap()
    }

    /// Lets time pass on the pool's clock.
    pub fn sleeper(&self) -> impl Fn(u64) + Send + Sync + use<> {
        let simulator = self.simulator.clone();
        move |ms| match &simulator {
            Some(simulator) => simulator.advance(Duration::from_millis(ms)),
            None => std::thread::sleep(Duration::from_millis(ms)),
        }
    }

    pub fn record(&self, work: impl FnOnce()) -> Report {
        let mut trace = tempfile::tempfile().unwrap();
        let recording = self.recorder.start(trace.try_clone().unwrap(), WhenBehind::Wait).unwrap();
        work();
        recording.finish().unwrap();
        trace.rewind().unwrap();
        Report::read(trace).unwrap()
    }
}

/// Every block, over and over, in an order in which no two that are near are close in the file.
pub fn scattered() -> impl Iterator<Item = u64> + Clone {
    (0..).map(|nth: u64| (nth.reverse_bits() >> (64 - PAGES.ilog2())) % PAGES)
}

pub fn label<'a>(report: &'a Report, name: &str) -> &'a Report {
    let found = report.labels.iter().find(|label| label.label.as_deref() == Some(name));
    found.unwrap_or_else(|| panic!("no label {name} in {}", show(report)))
}

pub fn show(report: &Report) -> String {
    qdepth::Text(&[("trace".into(), report.clone())]).to_string()
}
