//! Random indexes and ranges.

use std::cmp::Ordering;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use btree::*;
use heapam::*;

use crate::rig::*;

/// The model's values are numbers. Each kind of column stores them in a way that keeps their order.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Signed(u16),
    Unsigned(u16),
    Text {
        padding: usize,
    },
    /// Decimal digits, which only a custom comparison orders rightly.
    Decimal,
}

impl Kind {
    fn column(self) -> KeyColumn {
        let integer = |width| {
            *[Column::BOOL, Column::INT2, Column::INT4, Column::INT8]
                .iter()
                .find(|column| column.width == Width::Fixed(width))
                .unwrap()
        };
        let parse =
            |bytes: &[u8]| -> Result<i64, HookError> { Ok(str::from_utf8(bytes)?.parse()?) };
        match self {
            Kind::Signed(width) => KeyColumn::new(integer(width), Compare::Signed),
            Kind::Unsigned(width) => KeyColumn::new(integer(width), Compare::Unsigned),
            Kind::Text { .. } => KeyColumn::new(Column::TEXT, Compare::Bytes),
            Kind::Decimal => KeyColumn::new(
                Column::TEXT,
                Compare::Custom(Arc::new(move |stored, key| match stored {
                    Value::Bytes(stored) => Ok(parse(stored)?.cmp(&parse(key)?)),
                    _ => Err("not plain".into()),
                })),
            ),
        }
    }

    /// The key for `number`, from −128 to 127, spread over the whole of the type's range.
    fn key(self, number: i64) -> Key {
        match self {
            Kind::Signed(width) => Key::Int(number << (8 * (width - 1))),
            Kind::Unsigned(width) => Key::Int((number + 128) << (8 * (width - 1))),
            Kind::Text { padding } => {
                Key::Bytes([vec![b'x'; padding], vec![(number + 128) as u8]].concat())
            }
            Kind::Decimal => Key::Bytes(number.to_string().into_bytes()),
        }
    }

    fn stored(self, number: i64) -> Vec<u8> {
        match (self, self.key(number)) {
            (Kind::Signed(width) | Kind::Unsigned(width), Key::Int(key)) => {
                key.to_le_bytes()[..width.into()].to_vec()
            }
            (_, Key::Bytes(bytes)) => bytes,
            other => panic!("{other:?}"),
        }
    }
}

fn model_order(keys: &[KeyColumn], a: &[Option<i64>], b: &[Option<i64>]) -> Ordering {
    let rank = |row: &[Option<i64>]| {
        Vec::from_iter(keys.iter().zip(row).map(|(key, value)| match value {
            None => {
                if key.nulls == Nulls::First {
                    i64::MIN
                } else {
                    i64::MAX
                }
            }
            Some(value) => {
                if key.order == Order::Descending {
                    -value
                } else {
                    *value
                }
            }
        }))
    };
    rank(a).cmp(&rank(b))
}

fn as_values(stored: &[Option<Vec<u8>>]) -> Vec<Value<'_>> {
    stored.iter().map(|bytes| bytes.as_deref().map_or(Value::Null, Value::Bytes)).collect()
}

#[test]
fn ranges_match_a_filtered_sorted_list() {
    let integers = [1, 2, 4, 8].map(Kind::Signed).into_iter().chain([1, 2, 4].map(Kind::Unsigned));
    let kinds = Vec::from_iter(
        integers.chain([0, 20, 860].map(|padding| Kind::Text { padding })).chain([Kind::Decimal]),
    );
    for seed in 0..70 {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let kinds = Vec::from_iter((0..rng.usize(1..4)).map(|_| *rng.choice(&kinds).unwrap()));
        let keys = Vec::from_iter(kinds.iter().map(|kind| KeyColumn {
            order: if rng.bool() { Order::Ascending } else { Order::Descending },
            nulls: if rng.bool() { Nulls::First } else { Nulls::Last },
            ..kind.column()
        }));
        let spread = rng.choice([1, 5, 128]).unwrap();
        let number = |rng: &mut fastrand::Rng| (rng.u8(..12) > 0).then(|| rng.i64(-spread..spread));
        let stored = |row: &[Option<i64>]| {
            Vec::from_iter(
                kinds.iter().zip(row).map(|(kind, value)| value.map(|value| kind.stored(value))),
            )
        };
        let count = rng.choice([0, 1, 300, 3000, 3000]).unwrap();
        let mut rows = Vec::from_iter(
            (0..count)
                .map(|row| (Vec::from_iter(kinds.iter().map(|_| number(&mut rng))), tid(row))),
        );

        let rig = Rig::new(16);
        let mut builder = rig.builder(keys.clone(), rng.choice([10, 90, 100]).unwrap());
        rng.shuffle(&mut rows);
        rows.iter().for_each(|(row, tid)| builder.push(&as_values(&stored(row)), *tid).unwrap());
        builder.finish().unwrap();
        rows.sort_by(|a, b| model_order(&keys, &a.0, &b.0).then(a.1.cmp(&b.1)));
        let index = rig.open(keys);

        let mut source = index.range(KeyRange::all(), &ScanOptions::default()).unwrap().with_keys();
        let mut expected = rows.iter();
        let compare = |batch: &LeafBatch| {
            for (at, &tid) in batch.tids().iter().enumerate() {
                let (row, row_tid) = expected.next().unwrap();
                let values =
                    Vec::from_iter(batch.entry(at).values(index.schema()).map(Result::unwrap));
                assert_eq!((values, tid), (as_values(&stored(row)), *row_tid));
            }
        };
        each_batch(&mut source, Direction::Forward, rng.usize(1..500), compare).unwrap();
        assert_eq!(expected.len(), 0);

        for _ in 0..30 {
            let equal = Vec::from_iter((0..rng.usize(..=kinds.len())).map(|_| number(&mut rng)));
            let next = kinds.get(equal.len());
            let bounds = [(); 2].map(|()| match (next.and(number(&mut rng)), rng.u8(..3)) {
                (Some(value), 0) => Bound::Included(value),
                (Some(value), 1) => Bound::Excluded(value),
                _ => Bound::Unbounded,
            });
            let [lower, upper] = bounds.map(|bound| bound.map(|value| next.unwrap().key(value)));
            let range = (equal.iter().zip(&kinds))
                .fold(KeyRange::all(), |range, (value, kind)| {
                    range.equal(value.map_or(Key::Null, |value| kind.key(value)))
                })
                .within((lower, upper));
            let within = |row: &[Option<i64>]| {
                bounds == [Bound::Unbounded; 2]
                    || row[equal.len()].is_some_and(|value| (bounds[0], bounds[1]).contains(&value))
            };
            let expected = Vec::from_iter(
                rows.iter()
                    .filter(|(row, _)| row.starts_with(&equal) && within(row))
                    .map(|row| row.1),
            );
            for direction in [Direction::Forward, Direction::Backward] {
                assert_eq!(
                    tids_in(&index, range.clone(), direction).unwrap(),
                    expected,
                    "{equal:?} {bounds:?}"
                );
            }
        }
        assert_eq!(rig.pool.usage().pinned, 0);
    }
}

#[test]
fn leaves_are_read_ahead_and_only_within_the_range() {
    let rig = Rig::new(4096);
    rig.build_counting(60_000, 10);
    for direction in [Direction::Forward, Direction::Backward] {
        let stats = |read_ahead| {
            let range = KeyRange::all().within(10_000..50_000);
            let mut source = rig
                .open(int_key())
                .range(range, &ScanOptions::default().read_ahead(read_ahead))
                .unwrap();
            let mut count = 0;
            each_batch(&mut source, direction, 1000, |batch| count += batch.tids().len()).unwrap();
            assert_eq!(count, 40_000);
            source.stats()
        };
        let (on, off) = (stats(ReadAhead::default()), stats(ReadAhead::Off));
        assert!(on.wait_ns * 5 < off.wait_ns, "{on}\n{off}");
        // The parents are read too: one for each 39 leaves.
        assert!(on.pages_read <= off.pages_read + off.pages_read / 35, "{on}\n{off}");
    }
}

#[test]
fn what_does_not_fit_the_index_is_refused() {
    let rig = Rig::new(16);
    let options = LoadOptions::default;
    assert!(BTreeBuilder::create(rig.path("a"), Vec::new(), options()).is_err());
    assert!(
        BTreeBuilder::create(
            rig.path("a"),
            vec![KeyColumn::new(Column::TEXT, Compare::Signed)],
            options()
        )
        .is_err()
    );

    let mut builder = rig.builder(vec![Kind::Decimal.column()], 90);
    assert!(
        builder
            .push(&[Value::Bytes(b"seven")], tid(0))
            .unwrap_err()
            .to_string()
            .contains("invalid digit")
    );
    assert!(builder.push(&[Value::Bytes(b"7")], Tid::new(0, 0)).is_err());
    (0..2).for_each(|_| builder.push(&[Value::Bytes(b"7")], tid(0)).unwrap());
    assert!(builder.finish().unwrap_err().to_string().contains("pushed twice"));

    let text = vec![Kind::Text { padding: 0 }.column()];
    let mut builder = rig.builder(text.clone(), 100);
    let longest = [b'x'; MAX_ENTRY_SIZE - 12];
    assert!(matches!(
        builder.push(&[Value::Bytes(&[b'x'; MAX_ENTRY_SIZE - 11])], tid(0)),
        Err(Error::TooLarge { .. })
    ));
    (0..100).for_each(|row| builder.push(&[Value::Bytes(&longest)], tid(row)).unwrap());
    builder.finish().unwrap();
    let index = rig.open(text);
    assert_eq!(
        tids_in(&index, KeyRange::all().equal(&longest[..]), Direction::Backward).unwrap().len(),
        100
    );
    let null_bound = KeyRange::all().within(Key::Null..);
    for range in [KeyRange::all().equal(1), KeyRange::all().equal("a").equal("b"), null_bound] {
        assert!(matches!(index.range(range, &ScanOptions::default()), Err(Error::Invalid(_))));
    }
    assert!(index.on_columns([0, 1]).is_err());
}
