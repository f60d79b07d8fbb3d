//! Progress bars, which show only at a terminal and only once the work has proved long.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const SHOW_AFTER: Duration = Duration::from_millis(500);

/// A bar on standard error that clears itself when dropped.
pub struct Bar(ProgressBar);

/// `len` is how many steps there will be, if that is known.
pub fn bar(label: impl Into<String>, len: Option<u64>) -> Bar {
    let template = match len {
        Some(_) => "{msg} {wide_bar} {percent}%, {eta} left",
        None => "{msg} {human_pos}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::with_draw_target(len, ProgressDrawTarget::hidden());
    Bar(bar.with_style(style).with_message(label.into()).with_finish(ProgressFinish::AndClear))
}

impl Bar {
    /// This reads the clock, so call it once for a batch of steps.
    pub fn set_position(&self, steps: u64) {
        if self.0.elapsed() > SHOW_AFTER {
            if self.0.position() == 0 {
                self.0.set_draw_target(ProgressDrawTarget::stderr());
            }
            self.0.set_position(steps);
        }
    }
}

/// Reads `file` under a bar.
pub fn track(label: &str, file: File) -> impl Read + use<> {
    let size = file.metadata().ok().filter(Metadata::is_file).map(|file| file.len());
    Tracked { input: file, bytes: 0, bar: bar(label, size) }
}

struct Tracked {
    input: File,
    bytes: u64,
    bar: Bar,
}

impl Read for Tracked {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let bytes = self.input.read(into)?;
        self.bytes += bytes as u64;
        self.bar.set_position(self.bytes);
        Ok(bytes)
    }
}
