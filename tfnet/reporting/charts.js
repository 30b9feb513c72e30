"use strict";
// Charts as SVG. Text enters the page through text nodes only, so a name can never become markup.

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const CHARACTER_WIDTH = 7;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function format(value, digits = 3) {
  if (Number.isNaN(value)) return "";
  const rounded = Number(value.toPrecision(digits));
  return rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7) ? rounded.toExponential() : String(rounded);
}

function shorten(text, pixels) {
  const length = Math.max(Math.floor(pixels / CHARACTER_WIDTH), 2);
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

function extent(values) {
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  const high = finite.reduce((a, b) => Math.max(a, b), low);
  const margin = high > low ? 0.04 * (high - low) : 1;
  return [low - margin, high + margin];
}

function ticks([low, high], most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Labelled axes, and the functions that take values to pixels. */
function frame({ width, height, xRange, yRange, xLabel, yLabel, title, xTicks = true }) {
  const yValues = ticks(yRange, height / 38);
  const left = (yLabel ? 26 : 10) + CHARACTER_WIDTH * Math.max(...yValues.map((value) => format(value, 6).length));
  const [right, top, bottom] = [width - 14, title ? 24 : 8, height - (xTicks ? 38 : 22)];
  const x = (value) => left + ((value - xRange[0]) / (xRange[1] - xRange[0])) * (right - left);
  const y = (value) => bottom - ((value - yRange[0]) / (yRange[1] - yRange[0])) * (bottom - top);
  const text = (content, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, content);
  const root = svg("svg", { width, height, role: "img", "aria-label": [title, yLabel, xLabel].filter(Boolean).join(", ") });
  for (const value of yValues) {
    root.append(svg("path", { d: `M${left} ${y(value)}H${right}`, stroke: value ? "#e8ecef" : "#b5bec6" }));
    root.append(text(format(value, 6), { x: left - 5, y: y(value) + 4, "text-anchor": "end" }));
  }
  for (const value of xTicks ? ticks(xRange, Math.max((right - left) / 45, 2.5)) : []) {
    root.append(svg("path", { d: `M${x(value)} ${bottom}v4`, stroke: "#55626d" }));
    root.append(text(format(value, 6), { x: x(value), y: bottom + 17 }));
  }
  root.append(svg("path", { d: `M${left} ${top}V${bottom}H${right}`, stroke: "#55626d", fill: "none" }));
  root.append(text(xLabel, { x: (left + right) / 2, y: height - 5 }));
  if (yLabel) root.append(text(yLabel, { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }));
  if (title) root.append(text(shorten(title, width - 20), { x: width / 2, y: 16, "font-weight": 600 }));
  return { root, x, y };
}

/** A series has a name, a colour, and any of `bands`, `lines` and `points`. */
function drawSeries({ root, x, y }, { colour, bands = [], lines = [], points = [] }) {
  const path = (time, values) =>
    time.flatMap((at, index) => (Number.isFinite(values[index]) ? `${x(at).toFixed(1)},${y(values[index]).toFixed(1)}` : []));
  for (const { time, low, high } of bands) {
    const outline = [...path(time, low), ...path(time, high).reverse()];
    root.append(svg("polygon", { points: outline.join(" "), fill: colour, opacity: 0.2 / Math.sqrt(bands.length) }));
  }
  for (const { time, values, thin } of lines) {
    const style = { stroke: colour, "stroke-width": thin ? 0.8 : 2, opacity: thin ? 0.7 : 1, fill: "none" };
    root.append(svg("polyline", { points: path(time, values).join(" "), ...style }));
    if (time.length === 1 && Number.isFinite(values[0])) root.append(svg("circle", { cx: x(time[0]), cy: y(values[0]), r: 3, fill: colour }));
  }
  for (const { time, value, under, over, name } of points.filter((point) => Number.isFinite(point.value))) {
    if (Number.isFinite(under + over)) root.append(svg("path", { d: `M${x(time)} ${y(under)}V${y(over)}`, stroke: colour }));
    const style = { r: 3, fill: "#fff", stroke: colour, "stroke-width": 1.5 };
    root.append(svg("circle", { cx: x(time), cy: y(value), ...style }, svg("title", {}, `${name}: about ${format(value, 2)}`)));
  }
}

function valuesOf({ bands = [], lines = [], points = [] }) {
  return [
    ...bands.flatMap((band) => [...band.low, ...band.high]),
    ...lines.flatMap((line) => line.values),
    ...points.flatMap((point) => [point.value, point.under, point.over]),
  ];
}

/** Series over time: together under a legend or, with `panels`, side by side on one scale. */
function timeChart(holder, series, { unit, yLabel, panels }) {
  const room = holder.clientWidth;
  const shared = { yRange: extent(series.flatMap(valuesOf)), xLabel: `Time (${unit})` };
  const times = (members) => extent(members.flatMap((one) => one.lines.flatMap((line) => line.time)));
  if (panels) {
    const width = Math.floor(room / Math.max(Math.floor(room / 170), 1));
    const charts = series.map((one) => {
      const chart = frame({ ...shared, width, height: 150, xRange: times([one]), title: one.name });
      drawSeries(chart, { ...one, colour: COLOURS[0] });
      return chart.root;
    });
    holder.replaceChildren(html("p", { class: "caption" }, `Vertical axes: ${yLabel}`), html("div", { class: "panels" }, ...charts));
    return;
  }
  const chart = frame({ ...shared, width: room, height: 290, xRange: times(series), yLabel });
  series.forEach((one, index) => drawSeries(chart, { ...one, colour: COLOURS[index] }));
  const keys = series.map((one, index) =>
    html("span", {}, svg("svg", { width: 18, height: 4 }, svg("rect", { width: 18, height: 4, fill: COLOURS[index] })), one.name),
  );
  holder.replaceChildren(chart.root, html("div", { class: "legend" }, ...(series.length > 1 ? keys : [])));
}

function noiseChart(holder, { samples, limit }) {
  const top = Math.max(limit, ...samples.map((sample) => sample.noise)) * 1.1;
  const labels = { xLabel: "Samples, by course and time", yLabel: "Relative noise", xTicks: false };
  const { root, x, y } = frame({ width: holder.clientWidth, height: 160, xRange: [0, samples.length], yRange: [0, top], ...labels });
  samples.forEach(({ name, noise, flagged }, index) => {
    const box = { x: x(index + 0.1), y: y(noise), width: x(0.8) - x(0), height: y(0) - y(noise) };
    root.append(svg("rect", { ...box, fill: flagged ? COLOURS[1] : "#8aa4b8" }, svg("title", {}, `${name}: ${noise}`)));
  });
  root.append(svg("path", { d: `M${x(0)} ${y(limit)}H${x(samples.length)}`, stroke: COLOURS[1], "stroke-dasharray": "6 3" }));
  root.append(svg("text", { x: x(samples.length), y: y(limit) + 14, "text-anchor": "end" }, "limit for a usable sample"));
  holder.replaceChildren(root);
}

function diverging(share) {
  const end = share > 0 ? [178, 24, 43] : [33, 102, 172];
  return `rgb(${end.map((channel) => Math.round(247 + (channel - 247) * Math.abs(share)))})`;
}

/** Rows of `{label, blocks}`, where a block holds one condition's values at its sampled times. */
function heatmap(holder, rows, conditions, unit, choose) {
  const [width, rowHeight, gap] = [holder.clientWidth, 16, 3];
  const left = Math.min(CHARACTER_WIDTH * 1.2 * Math.max(...rows.map((row) => row.label.length)) + 10, width / 4);
  const blockWidth = Math.min((width - left) / conditions.length, 420) - gap;
  const longest = Math.min(CHARACTER_WIDTH * Math.max(...conditions.map(({ name }) => name.length)), 140);
  const upright = longest > blockWidth;
  const top = upright ? longest + 8 : longest ? 20 : 2;
  const bottom = top + rows.length * rowHeight;
  const root = svg("svg", { width, height: bottom + 20, role: "img", "aria-label": "Activity of the leading TFs over time" });
  const start = (block) => left + block * (blockWidth + gap);
  conditions.forEach(({ name, times }, block) => {
    const centre = start(block) + blockWidth / 2;
    const place = upright ? { transform: `translate(${centre + 4} ${top - 5}) rotate(-90)` } : { x: centre, y: 14, "text-anchor": "middle" };
    root.append(svg("text", place, shorten(name, 140)));
    if (blockWidth < 90) return;
    root.append(svg("text", { x: start(block), y: bottom + 14 }, format(times[0], 5)));
    root.append(svg("text", { x: start(block) + blockWidth - 6, y: bottom + 14, "text-anchor": "end" }, `${format(times.at(-1), 5)} ${unit}`));
  });
  rows.forEach(({ label, blocks }, index) => {
    const [y, largest] = [top + index * rowHeight, Math.max(...blocks.flat().map(Math.abs)) || 1];
    const row = svg("g", { "data-tf": index, "shape-rendering": "crispEdges" }, svg("title", {}, label));
    row.append(svg("text", { x: left - 5, y: y + 12, "text-anchor": "end" }, shorten(label, (left - 5) / 1.2)));
    blocks.forEach((values, block) => {
      const cell = blockWidth / values.length;
      values.forEach((value, at) =>
        row.append(svg("rect", { x: start(block) + at * cell, y, width: cell, height: rowHeight - 1, fill: diverging(value / largest) })),
      );
    });
    row.addEventListener("click", () => choose(index));
    root.append(row);
  });
  holder.replaceChildren(root);
}

/** Draw now, and again whenever the holder's width changes. */
function responsive(holder, draw) {
  let width = holder.clientWidth;
  draw();
  addEventListener("resize", () => {
    if (holder.clientWidth && holder.clientWidth !== width) draw();
    width = holder.clientWidth;
  });
}
