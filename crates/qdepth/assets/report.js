// The report: a column for each run, with its charts on one time axis.

const FILE_COLOURS = ["blue", "amber", "green", "violet", "pink", "red", "faint"];
const { runs } = data;
const plots = runs.map(() => []);
const sameAxis = Object.assign(element("input", ""), { type: "checkbox" });

function addRow(contents) {
  const cards = runs.map((run, index) => element("section", "card", element("div", "name", run.name), ...contents(run, index)));
  main.append(element("div", "row", ...cards));
  return cards;
}

// `step` is the finest difference that the text has to show.
function time(ns, step) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => ns >= size) ?? [1, "ns"];
  const decimals = Math.min(9, Math.max(0, Math.ceil(Math.log10(size / step)) + 1));
  return ns === 0 ? "0" : `${+(ns / size).toFixed(decimals)} ${unit}`;
}

function percent(share) {
  return share == null ? "–" : `${number(share * 100)}%`;
}

function zoom(index, min, max) {
  for (const plot of sameAxis.checked ? plots.flat() : plots[index]) plot.setScale("x", { min, max });
}

function zoomOut() {
  const longest = Math.max(...runs.map((run) => run.elapsed_ns));
  runs.forEach((run, index) => zoom(index, 0, (sameAxis.checked ? longest : run.elapsed_ns) || 1));
}

function timeChart(card, index, { title, height, series, columns, range, ticks = compact }) {
  const holder = element("div", "chart", element("h3", "", title));
  card.append(holder);
  const { bucket_ns } = runs[index].timeline;
  const select = (plot) => {
    const { left, width } = plot.select;
    const [min, max] = [left, left + width].map((position) => plot.posToVal(position, "x"));
    for (const other of plots[index]) other.setSelect({ width: 0, height: 0 }, false);
    if (width > 2 && max - min >= 4) zoom(index, min, max);
  };
  const plot = chart(holder, {
    height,
    padding: [8, 24, 0, 0],
    cursor: { y: false, sync: { key: `run ${index}`, filters: { pub: (type) => type === "mousemove" } }, drag: { setScale: false }, bind: { dblclick: () => zoomOut } },
    hooks: { setSelect: [select] },
    scales: { x: { time: false }, y: { range } },
    axes: [
      axis({ size: 22, space: 80, values: (_, at, _axis, _space, step) => at.map((ns) => time(ns, step)) }),
      axis({ size: 52, space: 22, values: (_, at) => at.map(ticks) }),
    ],
    series: [{ label: "at", value: (_, ns) => (ns == null ? "–" : time(ns, bucket_ns * 10)) }, ...series],
  }, columns);
  plots[index].push(plot);
}

function level(label, name, options) {
  const paths = uPlot.paths.stepped({ align: 1 });
  const value = (_, mean) => number(mean);
  return { label, value, paths, stroke: colour(name), fill: `${colour(name)}30`, width: 1.25, points: { show: false }, ...options };
}

// From zero to the highest of any run, so that runs side by side share a scale.
function sharedRange(quantity) {
  const highest = Math.max(1, ...runs.map((run) => Math.max(...run.timeline[quantity])));
  return [0, highest * 1.1];
}

function drawTimeline(card, index) {
  const { timeline, files, reads, elapsed_ns } = runs[index];
  const { depth, cap, distance, waiting, samples, bucket_ns } = timeline;
  const times = [...depth.map((_, bucket) => bucket * bucket_ns), elapsed_ns];
  const toEnd = (means) => [...means, means.at(-1) ?? 0];

  timeChart(card, index, {
    title: "Depth: reads in flight",
    height: 140,
    range: sharedRange("depth"),
    series: [level("depth", "blue"), level("cap", "faint", { fill: undefined, dash: [4, 4], width: 1 })],
    columns: [times, toEnd(depth), toEnd(cap).map((reads) => reads || null)],
  });
  timeChart(card, index, {
    title: "Distance: pages read and not yet delivered",
    height: 100,
    range: sharedRange("distance"),
    series: [level("distance", "green")],
    columns: [times, toEnd(distance)],
  });
  timeChart(card, index, {
    title: "Waits: share of the time, summed over consumers",
    height: 90,
    range: sharedRange("waiting"),
    ticks: percent,
    series: [level("waiting", "red", { value: (_, share) => percent(share) })],
    columns: [times, toEnd(waiting)],
  });

  const names = files.map((file) => file.path.split("/").pop());
  const fileOf = (sample) => sample.f ?? names.length;
  const labels = samples.some((sample) => sample.f == null) ? [...names, "other files"] : names;
  const dotSize = (file) => (samples.filter((sample) => fileOf(sample) === file).length > 2000 ? 1.5 : 4);
  const describe = (_, block, _series, at) => (block == null ? "–" : `block ${number(block)} × ${samples[at].n}`);
  timeChart(card, index, {
    title: samples.length < reads ? `Blocks: a sample of ${number(samples.length)} of ${number(reads)} reads` : "Blocks: the first of each read",
    height: 170,
    series: labels.map((label, file) => ({ label, value: describe, ...dots(FILE_COLOURS[file], dotSize(file)) })),
    columns: [samples.map((sample) => sample.t), ...labels.map((_, file) => samples.map((sample) => (fileOf(sample) === file ? sample.b : null)))],
  });
}

function histogram({ title, bars }) {
  const cells = bars.flatMap(({ label, share }) => {
    const bar = element("div", "bar");
    bar.style.width = `${share * 100}%`;
    return [element("span", "faint", label), bar, element("span", "share", percent(share))];
  });
  return element("div", "histogram", element("h3", "", title), element("div", "bars", ...cells));
}

if (data.comparison) main.append(element("p", "", data.comparison));

addRow(({ verdict, warnings }) => [
  element("h2", "", verdict.headline),
  element("p", "", verdict.reason),
  element("p", "", element("b", "", "What to change: "), verdict.advice),
  ...warnings.map((warning) => element("p", "warning", warning)),
]);

sameAxis.onchange = zoomOut;
main.append(element("div", "controls",
  element("span", "faint", "Hover for values. Drag across a chart to zoom; double-click to zoom out."),
  ...(runs.length > 1 ? [element("label", "", sameAxis, " Same time axis")] : []),
  Object.assign(element("button", "", "Zoom out"), { onclick: zoomOut }),
));
const timelineCards = addRow(() => []);

addRow(({ figures, files }) => [
  element("dl", "columns", ...figures.map(([label, value]) => element("div", "figure", element("dt", "", label), element("dd", "", value)))),
  ...files.map((file) => element("p", "name", `${number(file.reads)} reads of ${file.path}`)),
]);
addRow(({ distributions }) => [element("div", "columns", ...distributions.filter(({ bars }) => bars.length).map(histogram))]);
main.append(element("p", "faint", data.note));

timelineCards.forEach(drawTimeline);
zoomOut();
