//! The pages, in headless Chromium.

use std::process::Command;

use serde_json::{Value, json};

use crate::engine::{self, HOSTILE};
use crate::scripted::{report_of, steady};

const MARKUP: &str = "</script><!--<img src=x onerror=alert(1)><b>&amp;\"'";

/// Opens `page`, runs `probe` in it after its own scripts, and gives what the probe returned.
fn in_chromium(page: &[u8], probe: &str) -> Value {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("page.html");
    let watch = "<head><script>const errors = [];
        addEventListener('error', (event) => errors.push(event.message), true);
        addEventListener('securitypolicyviolation', (event) => errors.push(event.blockedURI));</script>";
    let run = format!(
        "<script>(async () => {{
            const settle = () => new Promise((done) => setTimeout(done, 100));
            const inked = (canvas) => new Set(new Uint32Array(canvas.getContext('2d')
                .getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size > 2;
            await settle();
            const found = await (async () => {{ {probe} }})().catch(String);
            document.body.textContent = `@@${{encodeURIComponent(JSON.stringify({{ errors, found }}))}}@@`;
        }})()</script></body>"
    );
    let page = str::from_utf8(page).unwrap().replacen("<head>", watch, 1).replace("</body>", &run);
    std::fs::write(&path, page).unwrap();

    let output = Command::new(std::env::var_os("FOREREAD_CHROMIUM").unwrap_or("chromium".into()))
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--window-size=1400,1200", "--virtual-time-budget=10000", "--dump-dom"])
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", dir.path().join("profile").display()))
        .arg(&path)
        .output()
        .expect("Chromium is on PATH, or named by FOREREAD_CHROMIUM");
    let dom = String::from_utf8(output.stdout).unwrap();
    let encoded = dom.split("@@").nth(1).unwrap_or_else(|| panic!("no result in {dom}"));
    let decoded = percent_encoding::percent_decode_str(encoded).decode_utf8().unwrap();
    let mut result: Value = serde_json::from_str(&decoded).unwrap();
    assert_eq!(result["errors"], json!([]));
    result["found"].take()
}

#[test]
#[ignore = "needs Chromium"]
fn two_reports_are_drawn_side_by_side_with_hover_and_zoom() {
    let reports = [(MARKUP, 1000), ("short", 100)]
        .map(|(name, reads)| (name.to_owned(), report_of(|| steady(reads, MARKUP))));
    let mut page = Vec::new();
    qdepth::write_html(&reports, &mut page).unwrap();
    let found = in_chromium(
        &page,
        "const over = plots[0][0].over, box = over.getBoundingClientRect();
        const mouse = (type, share) => over.dispatchEvent(new MouseEvent(type, {
            bubbles: true, clientX: box.left + share * box.width, clientY: box.top + 20, movementX: 1 }));
        const spans = () => plots.map((run) => [...new Set(run.map(({ scales: { x } }) =>
            [x.min, x.max].map((ns) => Math.round(ns / 1e4)).join()))]);
        const found = { whole: spans() };
        found.inked = [...document.querySelectorAll('canvas')].map(inked);
        found.beside = plots[1][0].over.getBoundingClientRect().left > box.right;
        found.name = document.querySelector('.name').textContent;
        found.injected = document.querySelectorAll('main img, .name b, .u-label b').length;
        found.histograms = document.querySelectorAll('.histogram').length;
        mouse('mousemove', 0.25); await settle();
        found.hovered = plots[0].map((plot) => plot.root.querySelectorAll('.u-value')[1].textContent != '–');
        mouse('mousedown', 0.25); mouse('mousemove', 0.5); mouse('mouseup', 0.5); await settle();
        found.zoomed = spans();
        mouse('dblclick', 0.5); await settle();
        found.restored = spans();
        sameAxis.click(); await settle();
        found.shared = spans();
        return found;",
    );
    let whole = json!([["0,100"], ["0,10"]]);
    let expected = json!({
        "whole": whole, "inked": vec![true; 10], "beside": true, "name": MARKUP, "injected": 0,
        "histograms": 14, "hovered": vec![true; 5], "zoomed": [["25,50"], ["0,10"]],
        "restored": whole, "shared": [["0,100"], ["0,100"]],
    });
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs Chromium"]
fn a_trace_with_no_events_has_a_page() {
    let mut page = Vec::new();
    qdepth::write_html(&[("empty".into(), report_of(|| {}))], &mut page).unwrap();
    let warning = in_chromium(&page, "return document.querySelector('.warning').textContent");
    assert_eq!(warning, "The trace holds no events of any client.");
}

#[test]
#[ignore = "needs Chromium"]
fn a_sweep_is_plotted() {
    let mut page = Vec::new();
    qdepth::write_sweep_html(MARKUP, &crate::sweeps::sweep(20, 4096), &mut page).unwrap();
    let probe = "return [inked(document.querySelector('canvas')), document.querySelector('.name').textContent]";
    assert_eq!(in_chromium(&page, probe), json!([true, MARKUP]));
}

#[test]
#[ignore = "needs Chromium"]
fn the_queue_is_shown_by_who_filled_it_and_the_page_narrows_to_a_label() {
    let reports = [("engine", report_of(engine::run)), ("plain", report_of(|| steady(9, "a")))];
    let mut page = Vec::new();
    qdepth::write_html(&reports.map(|(name, report)| (name.to_owned(), report)), &mut page)
        .unwrap();
    let found = in_chromium(
        &page,
        "const texts = (selector, root = document) => [...root.querySelectorAll(selector)].map((it) => it.textContent);
        const state = () => ({
            headline: texts('h2')[0].split(': Waited')[0],
            queue: texts('.u-label', plots[0][0].root).slice(1).sort(),
            inked: inked(plots[0][0].root.querySelector('canvas')),
            writes: texts('dd')[texts('dt').indexOf('Writes')].split(',')[0],
            charts: plots.map((run) => run.length),
        });
        const found = { ranked: texts('.ranking button').sort(), whole: state() };
        [...document.querySelectorAll('.ranking button')].find((it) => it.textContent == 'gets').click();
        await settle();
        found.gets = state();
        found.means = /reads of gets [0-9.]+ · all others [0-9.]+$/.test(texts('.means')[0]);
        const choose = async (index) => {
            chooser.selectedIndex = index;
            chooser.dispatchEvent(new Event('change'));
            await settle();
        };
        await choose(texts('option').indexOf('commits'));
        found.commits = state();
        await choose(1);
        found.injected = document.querySelectorAll('main img, main script').length;
        await choose(0);
        found.restored = state();
        return found;",
    );
    let state = |headline: &str, queue: &[&str], writes: &str, charts: [u8; 2]| json!({ "headline": headline, "queue": queue, "inked": true, "writes": writes, "charts": charts });
    let queue = [&format!("reads of {HOSTILE}"), "reads of gets", "writes of commits"];
    let worst = report_of(engine::run).labels[0].label.clone().unwrap();
    let whole = state(&worst, &queue, "10", [5, 5]);
    let expected = json!({
        "ranked": [HOSTILE, "commits", "gets"], "whole": whole, "restored": whole, "injected": 0,
        "means": true, "gets": state("gets", &["all others", "reads of gets"], "0", [5, 0]),
        "commits": state("commits", &["all others", "writes of commits"], "10", [5, 0]),
    });
    assert_eq!(found, expected);
}
