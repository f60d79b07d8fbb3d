//! Random text that PostgreSQL reads as a value of a given type.

use std::net::{Ipv4Addr, Ipv6Addr};

use fastrand::Rng;

use super::pick;

const MOODS: [&str; 7] = ["", "NULL", "é", "a,b", "\"", "plain", "two words"];

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Labels are added at the front, so that their order is not that of their oids.
pub fn create_mood() -> String {
    let add = |pair: &[&str]| {
        format!("ALTER TYPE mood ADD VALUE {} BEFORE {};", quoted(pair[1]), quoted(pair[0]))
    };
    "CREATE TYPE mood AS ENUM ('');".to_owned() + &MOODS.windows(2).map(add).collect::<String>()
}

fn json(rng: &mut Rng, depth: u32) -> String {
    let string = |rng: &mut Rng| {
        let pieces: Vec<_> = r#"a|a|words of some length|é|,|\"|\\|\n|\t|\b|\f|\r|\u001f|\u007f|/"#
            .split('|')
            .collect();
        format!("\"{}\"", (0..rng.usize(..6)).map(|_| pick(rng, &pieces)).collect::<String>())
    };
    // Every 32nd entry of a container holds an offset instead of a length.
    let children = 0..rng.usize(..if depth == 0 { 80 } else { 4 });
    match rng.u32(if depth < 4 { 0..7 } else { 2..7 }) {
        0 => format!("[{}]", children.map(|_| json(rng, depth + 1)).collect::<Vec<_>>().join(",")),
        1 => {
            let pairs = children.map(|_| format!("{} :{}", string(rng), json(rng, depth + 1)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
        }
        2 => pick(rng, &["true", "false", "null"]).into(),
        3 => format!("{}.{}e{}", rng.i16(..), digits(rng, 5), rng.i32(-70..70)),
        4 => rng.i8(..).to_string(),
        _ => string(rng),
    }
}

/// With many zeros, which IPv6's text leaves out. A network has no bits past its prefix.
fn address(rng: &mut Rng, is_network: bool) -> String {
    let groups = [(); 8].map(|()| pick(rng, &[0, 0, 0, 0, 1, 0xFFFF, 0xAB0]));
    let (bits, width) = match rng.u32(..4) {
        0 => (u128::from(rng.u32(..) & 0xC1C1_C1C1), 32),
        1 => (Ipv6Addr::from(groups).to_bits() >> pick(rng, &[80, 96, 112]), 128),
        _ => (Ipv6Addr::from(groups).to_bits(), 128),
    };
    let prefix = if rng.bool() { width } else { rng.u32(..=width) };
    let host_bits = if is_network { width - prefix } else { 0 };
    let bits = bits.unbounded_shr(host_bits).unbounded_shl(host_bits);
    match width {
        32 => format!("{}/{prefix}", Ipv4Addr::from_bits(bits as u32)),
        _ => format!("{}/{prefix}", Ipv6Addr::from_bits(bits)),
    }
}

/// Up to three dimensions, at times with nulls and other lower bounds than 1.
pub fn array(rng: &mut Rng, ty: &str) -> String {
    fn nest(rng: &mut Rng, ty: &str, lengths: &[i32], nulls: bool) -> String {
        match lengths {
            [] if nulls && rng.bool() => "NULL".into(),
            [] => format!("\"{}\"", literal(rng, ty).replace('\\', "\\\\").replace('"', "\\\"")),
            [length, inner @ ..] => {
                let items: Vec<_> = (0..*length).map(|_| nest(rng, ty, inner, nulls)).collect();
                format!("{{{}}}", items.join(","))
            }
        }
    }
    let lengths: Vec<_> = (0..pick(rng, &[0, 1, 1, 1, 2, 3])).map(|_| rng.i32(1..5)).collect();
    if lengths.is_empty() {
        return "{}".into();
    }
    let bound = |length: &i32| {
        let lower = pick(rng, &[1, 1, 1, 1, 0, -7]);
        format!("[{lower}:{}]", lower + length - 1)
    };
    let (bounds, nulls) = (lengths.iter().map(bound).collect::<String>(), rng.bool());
    format!("{bounds}={}", nest(rng, ty, &lengths, nulls))
}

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
pub fn literal(rng: &mut Rng, ty: &str) -> String {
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
        "time" if special => pick(rng, &["24:00", "00:00"]).into(),
        "time" => format!("{}:{:02}:07.{}", rng.u32(..24), rng.u32(..60), digits(rng, 6)),
        "timetz" => {
            literal(rng, "time") + pick(rng, &["+00", "-15:59", "+05:45", "-00:00:01", "+03:00:30"])
        }
        "interval" => {
            let part = |bits: u32| {
                pick(rng, &[0, 0, 1, 1, -1, -1]) * (rng.i64(0..1 << bits) >> rng.u32(..bits))
            };
            let [months, days, hours, micros] = [31, 31, 30, 30].map(part);
            format!("{months} months {days} days {hours} hours {micros} microseconds")
        }
        "inet" | "cidr" => address(rng, ty == "cidr"),
        "mood" => pick(rng, &MOODS).into(),
        "json" | "jsonb" => json(rng, 0),
        "xid" => rng.u32(..).to_string(),
        "regproc" => rng.u32(..4000).to_string(),
        _ => {
            let alphabet = ['a', 'a', 'a', 'B', 'é', ' ', ' ', '\t', '\x0B', '{', '\\', '.', '\''];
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
