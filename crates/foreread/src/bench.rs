//! `foreread bench`.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use regression::{Misuse, Outcome};

use crate::output::{self, Appears, is_standard_output, note, print};
use crate::table::push_table;
use crate::workload::read_list;
use crate::{Usage, progress};

/// Time block patterns or your own lists, and fail if they have got slower than a baseline
///
/// Runs on simulated devices are exact, so they suit any CI. With --file they run on a real file too.
#[derive(Args)]
#[command(after_help = "\
Examples:
  foreread bench --device cloud
  foreread bench --blocks orders.list --pool 64MiB --save-baseline baseline.json
  foreread bench --blocks orders.list --pool 64MiB --baseline baseline.json")]
pub struct Bench {
    #[command(flatten)]
    options: regression::Options,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let (options, save) = (&self.options, self.options.save_baseline.as_deref());
        let [mut saved] = output::create([save], &options.inputs(), Appears::WhenComplete)?;
        let mut bar = None;
        let progress = |done, rows| {
            let new = || progress::bar("Running", Some(rows as u64));
            bar.get_or_insert_with(new).set_position(done as u64);
        };
        let outcome =
            options.run(read_list, progress).map_err(|error| match error.is::<Misuse>() {
                true => Usage(error.to_string()).into(),
                false => error,
            })?;
        drop(bar);
        outcome.notes.iter().for_each(|line| note(format_args!("note: {line}")));

        let printed = if save.is_some_and(is_standard_output) {
            Ok(())
        } else if options.json {
            print(outcome.to_json())
        } else {
            let mut table = String::new();
            push_table(&mut table, Outcome::HEADINGS, outcome.rows());
            print(table)
        };
        // The gate holds even if nobody reads the table.
        outcome.check()?;
        if let Some(saved) = &mut saved {
            saved.write(|file| file.write_all(outcome.next_baseline().to_json().as_bytes()))?;
        }
        output::publish([saved])?;
        printed
    }
}
