// The sweep: throughput against depth, with the knee and the stream's own choice marked.

const holder = element("div", "chart");
main.append(
  element("div", "row", element("section", "card", element("div", "name", data.name), element("h2", "", data.summary), holder)),
  element("div", "row", element("section", "card", element("pre", "", data.table))),
);

const kneeSpeed = data.speeds[data.depths.indexOf(data.knee)];
const value = (_, speed) => number(speed);
chart(holder, {
  height: 380,
  padding: [16, 24, 0, 0],
  cursor: { y: false },
  scales: { x: { time: false, distr: 3, log: 2 }, y: { range: (_, _min, max) => [0, max * 1.1 || 1] } },
  axes: [
    axis({ label: "reads in flight", values: (_, at) => at.map((depth) => (depth == null ? "" : number(depth))) }),
    axis({ label: "pages a second", size: 56, values: (_, at) => at.map(compact) }),
  ],
  series: [
    { label: "depth", value },
    { label: "fixed depth", value, stroke: colour("blue"), width: 2, spanGaps: true, points: { show: true, size: 7 } },
    { label: "knee", value, ...dots("amber", 15) },
    { label: "auto", value, ...dots("green", 11) },
  ],
}, uPlot.join([
  [data.depths, data.speeds],
  [[data.knee], [kneeSpeed]],
  [[Math.max(data.auto.depth, 0.5)], [data.auto.speed]],
]));
