// The report: a column for each run, with its charts on one time axis.

const FILE_COLOURS = ["blue", "amber", "green", "violet", "pink", "red", "faint"];
const { runs } = data;
const plots = runs.map(() => []);
// Every label of any run, and the one that the page is narrowed to.
const labels = [...new Map(runs.flatMap((run) => run.labels.map((view) => [view.label, view]))).values()];
const chooser = element("select", "", ...["All labels", ...labels.map((view) => view.name)].map((name) => element("option", "", name)));
const chosen = () => labels[chooser.selectedIndex - 1];
// What is shown of each run. It is undefined if the run lacks the label.
let views;
const sameAxis = Object.assign(element("input", ""), { type: "checkbox" });

function addRow(contents) {
  const inside = (index) => (views[index] ? contents(views[index], runs[index]) : [element("p", "faint", "This run has no such label.")]);
  const cards = runs.map((run, index) => element("section", "card", element("div", "name", run.name), ...inside(index)));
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
  const { bucket_ns } = views[index].timeline;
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
  const highest = Math.max(1, ...views.map((view) => Math.max(...(view?.timeline[quantity] ?? []))));
  return [0, highest * 1.1];
}

const toEnd = (means) => [...means, means.at(-1) ?? 0];

// The layers of a device's chart: the fillers that stand out, and the rest as one.
function layersOf({ fillers }) {
  const isChosen = (filler) => !filler.eviction && filler.label === chosen().label;
  const apart = chosen() ? fillers.filter(isChosen) : fillers.slice(0, FILE_COLOURS.length - 1);
  const rest = fillers.filter((filler) => !apart.includes(filler));
  const layers = apart.map((filler, place) => ({ ...filler, shade: FILE_COLOURS[place] }));
  const depths = rest[0]?.depths.map((_, bucket) => rest.reduce((sum, filler) => sum + filler.depths[bucket], 0));
  const mean = rest.reduce((sum, filler) => sum + filler.mean, 0);
  return depths ? [...layers, { name: "all others", depths, mean, shade: "faint" }] : layers;
}

// The fullest that a device's queue was. Runs side by side share a scale for it.
function peakOf({ fillers }) {
  const sums = fillers[0]?.depths.map((_, bucket) => fillers.reduce((sum, filler) => sum + filler.depths[bucket], 0));
  return Math.max(0, ...(sums ?? []));
}

function drawQueue(card, index, device) {
  const layers = layersOf(device);
  const tops = [];
  for (const { depths } of layers) tops.push(depths.map((depth, bucket) => depth + (tops.at(-1)?.[bucket] ?? 0)));
  const layer = ({ name, depths, shade }) =>
    level(name, shade, { fill: colour(shade), width: 0, value: (_, top, _series, at) => number(top == null ? null : toEnd(depths)[at]) });
  const times = toEnd(tops[0]).map((_, bucket) => bucket * device.bucket_ns);
  // The tallest is drawn first, and each lower one over it.
  timeChart(card, index, {
    title: `Queue of ${device.name}: requests, by who made them`,
    height: 140,
    range: [0, Math.max(1, ...runs.flatMap((run) => run.devices).filter(({ name }) => name === device.name).map(peakOf)) * 1.1],
    series: layers.map(layer).reverse(),
    columns: [times, ...tops.map(toEnd).reverse()],
  });
  // A point reader beside a deep scan is too thin a layer to see.
  const means = layers.map(({ name, mean }) => `${name} ${mean.toLocaleString("en", { maximumSignificantDigits: 2 })}`);
  card.append(element("p", "faint means", `In the queue on average: ${means.join(" · ")}`));
}

function drawTimeline(card, index) {
  if (!views[index]) return;
  const { elapsed_ns, devices } = runs[index];
  const { timeline, files, reads } = views[index];
  const { depth, cap, distance, waiting, samples, bucket_ns } = timeline;
  const times = [...depth.map((_, bucket) => bucket * bucket_ns), elapsed_ns];

  for (const device of devices.filter(({ fillers }) => fillers.length)) drawQueue(card, index, device);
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
    title: "Stalls: time spent waiting, where 100% is one thread or task",
    height: 90,
    range: sharedRange("waiting"),
    ticks: percent,
    series: [level("waiting", "red", { value: (_, share) => percent(share) })],
    columns: [times, toEnd(waiting)],
  });

  const names = files.map((file) => file.path.split("/").pop());
  const fileOf = (sample) => sample.f ?? names.length;
  const legend = samples.some((sample) => sample.f == null) ? [...names, "other files"] : names;
  const dotSize = (file) => (samples.filter((sample) => fileOf(sample) === file).length > 2000 ? 1.5 : 4);
  const describe = (_, block, _series, at) => (block == null ? "–" : `block ${number(block)} × ${samples[at].n}`);
  timeChart(card, index, {
    title: samples.length < reads ? `Blocks: a sample of ${number(samples.length)} of ${number(reads)} reads` : "Blocks: the first of each read",
    height: 170,
    series: legend.map((label, file) => ({ label, value: describe, ...dots(FILE_COLOURS[file], dotSize(file)) })),
    columns: [samples.map((sample) => sample.t), ...legend.map((_, file) => samples.map((sample) => (fileOf(sample) === file ? sample.b : null)))],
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

function narrowTo(label) {
  chooser.selectedIndex = 1 + labels.findIndex((view) => view.label === label);
  render();
}

// The labels by time lost. Clicking one narrows the page to it.
function ranking(run) {
  const [head, ...rows] = run.ranking;
  const row = ([name, ...cells], place) => {
    const { label } = run.labels[place];
    const button = Object.assign(element("button", "", name), { title: "Narrow the page to this label", onclick: () => narrowTo(label) });
    return element("tr", chosen() && chosen().label === label ? "chosen" : "", ...[button, ...cells].map((cell) => element("td", "", cell)));
  };
  return element("table", "ranking", element("tr", "", ...head.map((cell) => element("th", "", cell))), ...rows.map(row));
}

// Advice has names of the API between backticks.
const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", "", part) : part));

function render() {
  views = runs.map((run) => (chosen() ? run.labels.find((view) => view.label === chosen().label) : run.whole));
  for (const run of plots) for (const plot of run.splice(0)) plot.destroy();
  main.replaceChildren(...(data.comparison ? [element("p", "", data.comparison)] : []));

  addRow(({ name, verdict }, run) => [
    element("h2", "", chosen() ? `${name}: ` : "", verdict.headline),
    ...[verdict.reason, ...verdict.findings].map((sentence) => element("p", "", sentence)),
    element("p", "", element("b", "", "What to change: "), ...withCode(verdict.advice)),
    ...run.warnings.map((warning) => element("p", "warning", warning)),
    ...(run.labels.length ? [ranking(run)] : []),
  ]);

  main.append(element("div", "controls",
    element("span", "faint", labels.length ? "Click a label for its verdict and charts. " : "", "Hover for values. Drag across a chart to zoom; double-click to zoom out."),
    ...(labels.length ? [element("label", "", "Show ", chooser)] : []),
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
}

sameAxis.onchange = zoomOut;
chooser.onchange = () => {
  render();
  chooser.focus();
};
render();
