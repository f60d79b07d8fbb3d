use std::convert::Infallible;

use qdepth::{Sweep, SweepPoint};

/// A device that is full at `needed` reads in flight; `auto` keeps half as many.
pub fn sweep(needed: usize, max_depth: usize) -> Sweep {
    // Of each three runs, the last is the median.
    let mut noise = [5.0, 0.1, 1.0].into_iter().cycle();
    let run = |depth: Option<usize>| {
        let busy = depth.unwrap_or(needed / 2).min(needed);
        let elapsed_ns = (1e9 * noise.next().unwrap()) as u64 / busy as u64;
        let avg_depth = busy as f64;
        Ok::<_, Infallible>(SweepPoint {
            depth,
            elapsed_ns,
            pages: 1000,
            bytes_read: 1 << 23,
            avg_depth,
        })
    };
    Sweep::measure(max_depth, 3.try_into().unwrap(), run).unwrap()
}

#[test]
fn the_knee_is_the_least_depth_near_the_best() {
    for (needed, max_depth, knee, deepest) in [
        (17, 4096, 16, 256),
        (20, 4096, 32, 256),
        (500, 4096, 512, 1024),
        (500, 100, 64, 64),
        (8, 1, 1, 1),
    ] {
        let sweep = sweep(needed, max_depth);
        assert_eq!((sweep.knee, sweep.fixed.last().unwrap().depth), (knee, Some(deepest)));
    }
    assert_eq!(sweep(8, 1).fixed[0].elapsed_ns, 1_000_000_000);
    let text = sweep(20, 4096).to_string();
    let marked: Vec<_> = text.lines().filter(|line| line.ends_with("<- knee")).collect();
    assert!(marked.len() == 1 && marked[0].starts_with("   32"), "{text}");
    assert!(text.contains("auto kept 10.0 reads in flight and ran at 50%"), "{text}");
}
