//! Reads columns of a Parquet file or object: `cargo run --release -p parquet-example -- FILE [COLUMN]...`

use anyhow::{Context, Result};
use bufmgr::{FileOptions, Pool};
use foreread_objects::Location;
use futures_util::TryStreamExt;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (place, columns) =
        arguments.split_first().context("usage: parquet-example FILE|URL [COLUMN]...")?;
    let columns: Vec<&str> = columns.iter().map(String::as_str).collect();

    let (pool, options) = (Pool::builder().build()?, FileOptions::read_only().any_length());
    let file = match Location::is_url(place) {
        true => pool.attach(Location::parse(place)?.open()?, options)?,
        false => pool.open(place, options)?,
    };
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let (mut batches, mut rows) = (parquet_example::read_columns(&file, &columns).await?, 0);
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
        }
        let (columns, reads) = (batches.schema().fields().len(), pool.stats().reads);
        println!("{rows} rows of {columns} columns, in {reads} reads");
        Ok(())
    })
}
