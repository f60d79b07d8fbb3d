//! A value's header, and its bytes as every type. A float's text must read back as that float.
#![no_main]

use std::sync::LazyLock;

use foreread_fuzz::{open, scratch_cluster};
use pgdata::{ResolvedType, Type};

static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| foreread_fuzz::types().collect());

/// An enum, and arrays of integers, of text and of another type.
static RESOLVED: LazyLock<Vec<ResolvedType>> = LazyLock::new(|| {
    let mut database = open(&scratch_cluster()).unwrap().database("postgres").unwrap();
    let columns = [
        ("exotic", "feeling"),
        ("exotic", "list"),
        ("pg_class", "reloptions"),
        ("pg_statistic_ext", "stxkind"),
    ];
    let resolve = |(table, column)| {
        let table = database.table(table).unwrap();
        database.resolve(table.column(column).unwrap()).unwrap()
    };
    columns.map(resolve).into()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    assert!(heapam::Value::parse_variable(input).is_none_or(|(_, size)| size <= input.len()));
    for ty in &*RESOLVED {
        let _ = ty.print(input, &mut Vec::new());
    }
    for &ty in &*TYPES {
        let mut out = Vec::new();
        if ty.print(input, &mut out).is_err() {
            continue;
        }
        let text = String::from_utf8_lossy(&out);
        match ty {
            _ if text == "NaN" => {}
            Type::Float4 => assert_eq!(text.parse::<f32>().unwrap().to_le_bytes(), input[..4]),
            Type::Float8 => assert_eq!(text.parse::<f64>().unwrap().to_le_bytes(), input[..8]),
            _ => {}
        }
    }
});
