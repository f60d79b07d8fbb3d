//! Random values of every type print, compare and add up as they do in PostgreSQL.

use fastrand::Rng;
use heapam::ScanOptions;
use pgdata::{AccessPath, Output, Query};

use super::server::Server;
use super::{Case, Lines, OPERATORS, compare, pick};

const TYPES: [&str; 18] = [
    "bool",
    "int2",
    "int4",
    "int8",
    "oid",
    "float4",
    "float8",
    "numeric",
    "text",
    "varchar",
    "char(12)",
    "name",
    "\"char\"",
    "bytea",
    "date",
    "timestamp",
    "timestamptz",
    "uuid",
];

fn digits(rng: &mut Rng, most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pick(rng, &['0', '0', '9', '9', '1', '4', '5'])).collect()
}

fn day(rng: &mut Rng, last_year: u32) -> (String, &'static str) {
    let (years, era) =
        pick(rng, &[(4712, " BC"), (9, " BC"), (9, ""), (2400, ""), (last_year, "")]);
    let (year, month) = (rng.u32(1..=years), rng.u32(1..=12));
    let leap = era.is_empty() && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days =
        [31, 28 + u32::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month as usize - 1];
    let any = rng.u32(1..=days);
    (format!("{year:04}-{month:02}-{:02}", pick(rng, &[1, any, days])), era)
}

/// Text that both we and PostgreSQL read as a value of the type.
fn literal(rng: &mut Rng, ty: &str) -> String {
    let special = rng.u32(..40) == 0;
    match ty {
        "bool" => pick(rng, &["t", "FALSE", "on", "0"]).into(),
        "int2" => (rng.i16(..) >> rng.u32(..16)).to_string(),
        "int4" => (rng.i32(..) >> rng.u32(..32)).to_string(),
        "int8" => (rng.i64(..) >> rng.u32(..64)).to_string(),
        "oid" => (rng.u32(..) >> rng.u32(..32)).to_string(),
        "float4" | "float8" | "numeric" if special => {
            pick(rng, &["NaN", "Infinity", "-inf", "0", "-0", "0.00"]).into()
        }
        // Short decimals from 1e7 and from 1e16 up are those that can lie half way between floats.
        "float4" if rng.bool() => format!("{}e{}", rng.i32(..) >> rng.u32(6..32), rng.i32(-12..11)),
        "float8" if rng.bool() => format!("{}e{}", rng.i64(..) >> rng.u32(8..64), rng.i32(-22..24)),
        "float4" => format!("{:e}", f32::from_bits(rng.u32(..) >> pick(rng, &[0, 0, 9]))),
        "float8" => format!("{:e}", f64::from_bits(rng.u64(..) >> pick(rng, &[0, 0, 12]))),
        "numeric" => {
            let (sign, reach) = (pick(rng, &["", "-", "+"]), pick(rng, &[1, 9, 400]));
            format!("{sign}{}.{}e{}", digits(rng, 14), digits(rng, 14), rng.i32(-reach..reach))
        }
        "\"char\"" => pick(rng, &["", "a", ",", "\"", "~", " "]).into(),
        "bytea" | "uuid" => {
            let (prefix, len) = if ty == "uuid" { ("", 16) } else { ("\\x", rng.usize(..20)) };
            let bytes =
                (0..len).map(|_| format!("{:02x}", pick(rng, &[0, 0x7F, 0x80, 0xAB, 0xFF])));
            prefix.to_owned() + &bytes.collect::<String>()
        }
        "date" | "timestamp" | "timestamptz" if special => {
            pick(rng, &["infinity", "-Infinity"]).into()
        }
        "date" => {
            let (day, era) = day(rng, 5_874_897);
            day + era
        }
        "timestamp" | "timestamptz" => {
            let (day, era) = day(rng, 294_275);
            let seconds = format!(":{:02}.{}", rng.u32(..60), digits(rng, 6));
            let seconds = pick(rng, &["", ":59", &seconds]);
            let zone = pick(rng, &["", "Z", " UTC", "+01", "-03:30", " +0545", "-8"]);
            format!("{day} {:02}:{:02}{seconds}{zone}{era}", rng.u32(..24), rng.u32(..60))
        }
        _ => {
            let alphabet = ['a', 'a', 'a', 'B', 'é', ' ', ' ', '\t', '\\', '.', '\''];
            let most = if ty.contains("text") { 50 } else { 10 };
            let mut text: Vec<char> =
                (0..rng.usize(..most)).map(|_| pick(rng, &alphabet)).collect();
            for _ in 0..rng.usize(..3) {
                text.insert(rng.usize(..=text.len()), pick(rng, &[',', '"', '"', '\n', '\r']));
            }
            text.into_iter().collect()
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL 18"]
fn values_print_compare_and_add_up_as_in_postgresql() {
    let (server, mut rng) = (Server::new(&[]), crate::seeded(4));
    let (mut script, mut cases) = (String::new(), Vec::new());
    let mut case = |query: Query, sql: String| {
        cases.push(Case { query, options: ScanOptions::default(), sql, lines: Lines::InOrder });
    };
    for (number, ty) in TYPES.into_iter().enumerate() {
        let (table, index) = (format!("t{number}"), format!("t{number}_v"));
        let quoted = |text: String| format!("'{}'", text.replace('\'', "''"));
        let rows = if ty.starts_with("float") { 30_000 } else { 2000 };
        let literals: Vec<_> = (0..rows).map(|_| quoted(literal(&mut rng, ty))).collect();
        script += &format!(
            "CREATE TABLE {table} AS SELECT id, v FROM unnest(ARRAY[NULL, {}]::{ty}[])
                 WITH ORDINALITY AS literals (v, id);
             CREATE INDEX {index} ON {table} (v, id);\n",
            literals.join(",")
        );
        case(Query::new(&table), format!("TABLE {table}"));
        for _ in 0..24 {
            let access = [
                AccessPath::Sequential,
                AccessPath::Index(index.clone()),
                AccessPath::IndexOnly(index.clone()),
            ];
            let access = access[rng.usize(..3)].clone();
            let order = if access == AccessPath::Sequential { "id" } else { "v, id" };
            let mut query = Query::new(&table).access(access).limit(200);
            let mut sql = format!("SELECT * FROM {table} WHERE true");
            for _ in 0..rng.u32(1..3) {
                let condition =
                    format!("v {} {}", pick(&mut rng, &OPERATORS), literals[rng.usize(..rows)]);
                query = query.filter(condition.parse().unwrap());
                sql += &format!(" AND {condition}");
            }
            case(query, format!("{sql} ORDER BY {order} LIMIT 200"));
        }
        if ["int", "float", "numeric"].iter().any(|family| ty.starts_with(family)) {
            for _ in 0..24 {
                let first = rng.usize(..rows);
                let last = first + (rng.usize(..400) >> rng.u32(..8));
                let mut conditions = vec![format!("id >= {first}"), format!("id <= {last}")];
                if ty.starts_with("float") {
                    conditions.extend(["v < '1e30'".into(), "v > '-1e30'".into()]);
                }
                let query = Query::new(&table).output(Output::Sum("v".into()));
                let query =
                    conditions.iter().fold(query, |query, c| query.filter(c.parse().unwrap()));
                let rows =
                    format!("SELECT v FROM {table} WHERE {} ORDER BY id", conditions.join(" AND "));
                case(query, format!("SELECT sum(v) FROM ({rows}) AS rows"));
            }
        }
    }
    server.sql(&script);
    compare(&server, &cases);
}
