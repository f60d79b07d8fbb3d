//! Numbers as reports print them.

/// `part / whole`, or 0 if there is no whole.
pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// As `850 ns`, `85.0 us` or `1.25 s`.
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "us", "ms", "s"])
}

/// As `512 B` or `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// As `1,234,567`.
pub fn count(count: u64) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", self::count(thousands), count % 1000),
    }
}

/// A share of 1, as `4.2%` or `97%`.
pub fn percent(share: f64) -> String {
    let decimals = usize::from(share > 0.0 && share < 0.0995);
    format!("{:.decimals$}%", share * 100.0)
}

/// Millions of bytes a second, as device makers count them.
pub fn megabytes_per_second(bytes: u64, ns: u64) -> f64 {
    ratio(bytes, ns) * 1000.0
}

fn scaled(value: u64, base: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value.round() >= base && unit + 1 < units.len() {
        (value, unit) = (value / base, unit + 1);
    }
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_figures_and_round_into_the_next_unit() {
        let durations = [0, 999, 85_040, 999_960, 1_250_000_000, 7_200_000_000_000].map(duration);
        assert_eq!(durations, ["0 ns", "999 ns", "85.0 us", "1.00 ms", "1.25 s", "7200 s"]);
        assert_eq!([512, 8192, 3 << 19].map(bytes), ["512 B", "8 KiB", "1.50 MiB"]);
        assert_eq!([0, 999, 1_002_030].map(count), ["0", "999", "1,002,030"]);
        assert_eq!([0.0, 0.042, 0.97].map(percent), ["0%", "4.2%", "97%"]);
    }
}
