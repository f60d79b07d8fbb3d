//! The example gives back the columns that were written.

use std::{process::Command, sync::Arc};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use bufmgr::{FileOptions, Pool};
use futures_util::TryStreamExt;
use object_rig::{Origin, Server, bucket_at, settings};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

/// Ten row groups of a thousand rows.
fn table() -> (RecordBatch, Vec<u8>) {
    let numbers = |by: i64| Arc::new(Int64Array::from_iter_values((0..10_000).map(|it| it * by)));
    let words = StringArray::from_iter_values((0..10_000).map(|it| format!("row {it}")));
    let columns: [(_, ArrayRef); 3] =
        [("a", numbers(3)), ("b", numbers(7)), ("c", Arc::new(words))];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    (rows, writer.into_inner().unwrap())
}

#[test]
fn files_and_objects_give_the_same_rows_in_pools_large_and_small() {
    let ((rows, bytes), origin) = (table(), Origin::start().unwrap());
    let local = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&local, &bytes).unwrap();
    origin.put("table", bytes);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for memory in [32 << 10, 16 << 20] {
        let pool = Pool::builder().memory(memory).build().unwrap();
        let object = bucket_at(origin.address()).join("table").unwrap().open().unwrap();
        let options = FileOptions::read_only().any_length();
        for file in [pool.open(&local, options.clone()), pool.attach(object, options)] {
            let file = file.unwrap();
            let batches = runtime.block_on(parquet_example::read_columns(&file, &["c", "a"]));
            let found: Vec<_> = runtime.block_on(batches.unwrap().try_collect()).unwrap();
            let expected = (0..10).map(|it| rows.slice(it * 1000, 1000).project(&[0, 2]).unwrap());
            assert!(found.into_iter().eq(expected));
        }
    }

    let mut program = Command::new(env!("CARGO_BIN_EXE_parquet-example"));
    program.env_clear().envs(settings(origin.address())).args(["s3://bucket/table", "b"]);
    let output = program.output().unwrap();
    assert!(output.stdout.starts_with(b"10000 rows of 1 columns"), "{output:?}");
}
