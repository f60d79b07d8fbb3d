//! Rows come back as they went in.

use heapam::*;

use crate::rig::*;

#[test]
fn random_rows_of_random_schemas_round_trip() {
    let odd = [
        Column { width: Width::CString, align: Align::Byte },
        Column { width: Width::Variable, align: Align::Double },
        Column { width: Width::Fixed(6), align: Align::Short },
    ];
    let kinds = [&[Column::BOOL, Column::INT2, Column::INT4, Column::INT8, Column::TEXT][..], &odd]
        .concat();
    for_seeds(30, |rng| {
        let noise: Vec<u8> = (0..400).map(|_| rng.u8(1..)).collect();
        let schema = Schema::new((0..rng.usize(1..20)).map(|_| *rng.choice(&kinds).unwrap()));
        let mut value = |column: &Column| match (column.width, rng.u8(..20)) {
            (_, 0) => Value::Null,
            (Width::Fixed(width), at) => Value::Bytes(&noise[at.into()..][..width.into()]),
            (Width::Variable, 1) => {
                Value::Compressed { method: Compression::Lz4, raw_size: 900, data: &noise[..33] }
            }
            (Width::Variable, 2) => Value::External(ToastPointer {
                raw_size: 9000,
                stored_size: 5000,
                compression: Some(Compression::Lz4),
                value_id: 7,
                toast_relation: 8,
            }),
            _ => Value::Bytes(&noise[..rng.choice([0, 1, 5, 125, 126, 127, 128, 300]).unwrap()]),
        };
        let rows: Vec<Vec<_>> =
            (0..100).map(|_| schema.columns().iter().map(&mut value).collect()).collect();

        let rig = Rig::new(16);
        let mut loader = HeapLoader::create(rig.path(), &schema, load_options()).unwrap();
        rows.iter().for_each(|row| _ = loader.push(row).unwrap());
        loader.finish().unwrap();

        let added = schema.columns().len();
        let wider = Schema::new(schema.columns().iter().copied().chain([Column::INT4]));
        let mut scan =
            rig.heap().scan(&Snapshot::frozen(), Direction::Forward, &ScanOptions::default());
        for row in &rows {
            let tuple = scan.next_row().unwrap().unwrap();
            assert_eq!(tuple.values(&schema).collect::<Result<Vec<_>, _>>().unwrap(), *row);
            for (index, &value) in row.iter().enumerate() {
                assert_eq!(wider.field(index).get(tuple), Ok(value));
                if schema.columns()[index] == Column::INT4 {
                    let expected = match value {
                        Value::Bytes(bytes) => Fixed::Bytes(bytes.try_into().unwrap()),
                        _ => Fixed::Null,
                    };
                    assert_eq!(wider.field(index).fixed::<4>(tuple), Ok(expected));
                }
            }
            assert_eq!(wider.field(added).fixed::<4>(tuple), Ok(Fixed::Missing));
        }
        assert!(scan.next_row().unwrap().is_none());
    });
}

/// Checks `Rows::column` against `Field::fixed`, and says whether it gave values.
fn column_is_as_each_row<const N: usize>(mut rows: Rows<'_>, field: &Field) -> bool {
    let bytes = |row| match field.fixed::<N>(row) {
        Ok(Fixed::Bytes(bytes)) => Some(bytes),
        _ => None,
    };
    let expected: Option<Vec<_>> = rows.clone().map(bytes).collect();
    let count = rows.len();
    assert_eq!(rows.column(field, &mut vec![[7; N]; 100]), expected.as_deref());
    assert_eq!(rows.count(), count);
    expected.is_some()
}

#[test]
fn a_column_is_what_its_rows_give_one_by_one() {
    let odd = |width| Column { width: Width::Fixed(width), align: Align::Byte };
    let kinds = [Column::INT2, Column::INT4, Column::INT8, odd(3), odd(4), Column::TEXT];
    let outcomes = std::cell::Cell::new([0; 2]);
    for_seeds(150, |rng| {
        let noise: Vec<u8> = (0..300).map(|_| rng.u8(..)).collect();
        let schema = Schema::new((0..rng.usize(1..11)).map(|_| *rng.choice(&kinds).unwrap()));
        let (rig, nulls) = (Rig::new(16), rng.choice([0.0, 0.0, 0.002, 0.1]).unwrap());
        let mut loader = HeapLoader::create(rig.path(), &schema, load_options()).unwrap();
        for _ in 0..500 {
            let row = schema.columns().iter().map(|column| match column.width {
                _ if rng.f64() < nulls => Value::Null,
                Width::Fixed(width) => Value::Bytes(&noise[rng.usize(..200)..][..width.into()]),
                _ => Value::Bytes(&noise[..rng.usize(..20)]),
            });
            loader.push(&Vec::from_iter(row)).unwrap();
        }
        loader.finish().unwrap();

        // A schema that is wider than its rows, or wrong for them, must not be read past their ends.
        let mut columns = [schema.columns(), &[Column::INT4]].concat();
        if rng.u8(..4) == 0 {
            columns[0] = Column::INT8;
        }
        let (schema, direction) = (Schema::new(columns), random_direction(rng));
        let mut scan = rig.heap().scan(&Snapshot::frozen(), direction, &random_options(rng));
        while let Some(mut rows) = scan.next_batch().unwrap() {
            rows.by_ref().take(rng.usize(..3)).for_each(drop);
            for (index, column) in schema.columns().iter().enumerate() {
                let check = match column.width {
                    Width::Fixed(2) => column_is_as_each_row::<2>,
                    Width::Fixed(3) => column_is_as_each_row::<3>,
                    Width::Fixed(4) => column_is_as_each_row::<4>,
                    Width::Fixed(8) => column_is_as_each_row::<8>,
                    _ => continue,
                };
                let mut counts = outcomes.get();
                counts[usize::from(check(rows.clone(), &schema.field(index)))] += 1;
                outcomes.set(counts);
            }
        }
    });
    assert!(outcomes.get().iter().all(|&count| count > 500), "{outcomes:?}");
}

#[test]
fn variable_values_are_read_as_documented() {
    assert_eq!(Value::parse_variable(b"\x07abc"), Some((Value::Bytes(b"ab"), 3)));
    assert_eq!(Value::parse_variable(b"\x18\0\0\0abc"), Some((Value::Bytes(b"ab"), 6)));
    let compressed = Value::Compressed { method: Compression::Lz4, raw_size: 77, data: b"x" };
    assert_eq!(Value::parse_variable(b"\x26\0\0\0\x4D\0\0\x40x"), Some((compressed, 9)));
    for malformed in
        [&b""[..], b"\x07a", b"\x0C\0\0\0", b"\x26\0\0\0\x4D\0\0\x80x", b"\x01\x12", &[1; 18]]
    {
        assert_eq!(Value::parse_variable(malformed), None, "{malformed:?}");
    }
}

#[test]
fn a_refused_row_leaves_the_load_going() {
    let rig = Rig::new(16);
    let mut loader = HeapLoader::create(rig.path(), &schema(), load_options()).unwrap();
    let four = Value::Bytes(&[0; 4]);
    let mut refusal = |row: &[Value<'_>]| loader.push(row).unwrap_err().to_string();
    assert_eq!(refusal(&[four]), "1 values were given for 3 columns");
    assert_eq!(
        refusal(&[four, Value::Bytes(b"ab"), four]),
        "column 1 takes 4 bytes, not these 2 bytes"
    );
    assert!(refusal(&[four, four, Value::Missing]).contains("column 2"));
    let largest = Row { padding: MAX_TUPLE_SIZE - 36, ..Row::new(1) };
    assert!(
        Row { padding: largest.padding + 1, ..largest }
            .with_values(refusal)
            .contains("limit of 8160")
    );
    let tid = largest.with_values(|row| loader.push(row)).unwrap();
    loader.finish().unwrap();
    assert_eq!(scan_all(&rig.heap(), &Snapshot::frozen()), [(tid, largest)]);
}
