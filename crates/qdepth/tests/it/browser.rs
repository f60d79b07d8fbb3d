//! The pages, in headless Chromium.

use std::process::Command;

use serde_json::{Value, json};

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
        "whole": whole, "inked": vec![true; 8], "beside": true, "name": MARKUP, "injected": 0,
        "histograms": 12, "hovered": vec![true; 4], "zoomed": [["25,50"], ["0,10"]],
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
