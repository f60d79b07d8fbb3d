// What every page uses. Strings become text nodes, never markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function number(value) {
  return value == null ? "–" : value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
}

function compact(value) {
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 5 });
}

function axis(options) {
  const rule = { stroke: colour("rule"), width: 1 };
  return { stroke: colour("faint"), font: "11px system-ui, sans-serif", grid: rule, ticks: { show: false }, ...options };
}

function dots(name, size) {
  return { stroke: colour(name), fill: colour(name), paths: () => null, points: { show: true, size, width: 0, fill: colour(name) } };
}

// Draws a chart into `holder`, which is on the page, and keeps it as wide as that.
function chart(holder, options, columns) {
  const plot = new uPlot({ width: holder.clientWidth, ...options }, columns, holder);
  new ResizeObserver(() => holder.isConnected && plot.setSize({ width: holder.clientWidth, height: options.height })).observe(holder);
  return plot;
}
