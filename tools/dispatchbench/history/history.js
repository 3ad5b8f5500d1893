// Draws the history page, and redraws it whenever a filter changes.
// It computes the same means as trends.py, and a test checks that the two agree.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// These colors suit the common kinds of color blindness. When they run out, lines are dashed.
const COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const RATIO_TICKS = [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000];
const NS_TICKS = [-1e5, -1e4, -1e3, 0, 1e3, 1e4, 1e5, 1e6, 1e7];
const MOST_MARKERS = 100;
const MOST_TICKS = 10;
const MOST_STEP_ROWS = 200;
const MOST_LINES_SHOWN = 5;

// Means

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const known = (values) => values.filter((value) => !Number.isNaN(value));

function steadyMean(rows, length) {
  const filled = rows.map((row) => {
    let [last] = known(row);
    return row.map((value) => (last = Number.isNaN(value) ? last : value));
  }).filter((row) => row[0] !== undefined);
  return Array.from({ length }, (_, at) =>
    rows.some((row) => !Number.isNaN(row[at])) ? mean(filled.map((row) => row[at])) : NaN);
}

function lineOf(trend, { view, indexes, base, subjects }) {
  const pairs = trend.pairs.filter((pair) => subjects.has(pair[2]));
  const ns = (id, index) => view.ns[id][index] ?? NaN;
  const rows = pairs.map(([first, second]) => indexes.map((index) => {
    if (trend.kind === "difference") return ns(first, index) - ns(second, index);
    return Math.log(ns(first, trend.kind === "since_base" ? base : index) / ns(second, index));
  }));
  const means = steadyMean(rows, indexes.length);
  const values = trend.kind === "difference" ? means : means.map(Math.exp);
  const present = indexes.map((_, at) => pairs.filter((_, row) => !Number.isNaN(rows[row][at])));
  const records = indexes.map((index, at) => present[at].reduce((sum, [first, second]) =>
    sum + view.records[first][index] + (first === second ? 0 : view.records[second][index]), 0));
  return { trend, pairs, values, cases: present.map((each) => each.length), records };
}

// Text. plotly interprets some tags and entities, so its strings are escaped. The DOM gets only text.

const escaped = (text) => text.replace(/[&<>%]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const wholeNumber = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const rounded = (value) => wholeNumber.format(value);
const counted = (number, noun) => `${rounded(number)} ${noun}${number === 1 ? "" : "s"}`;
const share = (step) => step.after_ns / step.before_ns - 1;
const percent = (step) => `${share(step) > 0 ? "+" : ""}${(100 * share(step)).toFixed(1)}%`;
const titled = ({ label, subject }) => `${label} ${subject.slice(0, 70)}`;
const shown = (trend, value) =>
  trend.kind === "difference" ? `${rounded(value)} ns` : `${value.toFixed(3)}x`;

function fillTable(id, rows) {
  const body = byId(id).tBodies[0];
  body.replaceChildren();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
  }
}

function fillSelect(id, entries, wanted) {
  const select = byId(id);
  select.replaceChildren(...entries.map(([value, text]) => new Option(text, value)));
  if (entries.some(([value]) => String(value) === String(wanted))) select.value = wanted;
}

// Charts

// Overheads range from below zero to hundreds of microseconds, so a wide spread gets a logarithmic
// axis. For ns, that axis is linear near zero.
function scaleFor(lines, unit) {
  const sizes = lines.flatMap((line) => known(line.values).map(Math.abs));
  const least = sizes.reduce((a, b) => Math.min(a, b), Infinity);
  const wide = sizes.some((size) => size > 10 * (unit === "x" ? least : Math.max(least, 1000)));
  if (!wide) return { y: (value) => value, axis: { ticksuffix: unit, tickformat: ",.4~r" } };
  const y = unit === "x" ? Math.log : (value) => Math.asinh(value / 200);
  const ticks = unit === "x" ? RATIO_TICKS : NS_TICKS;
  return { y, axis: { tickvals: ticks.map(y), ticktext: ticks.map((tick) => tick.toLocaleString("en-US") + unit) } };
}

function traceOf(line, style, name, scale, { indexes, titles }) {
  const isGap = (at) => Number.isNaN(line.values[at] ?? NaN);
  const hasLonePoint = indexes.some((_, at) => !isGap(at) && isGap(at - 1) && isGap(at + 1));
  const value = line.trend.kind === "difference" ? "%{customdata[0]:,.0f} ns" : "%{customdata[0]:.3f}x";
  return {
    name: escaped(name),
    x: indexes,
    y: line.values.map((value, at) => (isGap(at) ? null : scale.y(value))),
    mode: indexes.length <= MOST_MARKERS || hasLonePoint ? "lines+markers" : "lines",
    line: { color: COLORS[style % COLORS.length], dash: DASHES[Math.floor(style / COLORS.length) % DASHES.length] },
    marker: { size: indexes.length <= MOST_MARKERS ? 6 : 3 },
    text: titles,
    customdata: line.values.map((value, at) => [value, line.cases[at], line.records[at]]),
    hovertemplate: `%{text}<br>${escaped(line.trend.formula)}: ${value}<br>` +
      "cases: %{customdata[1]}, records: %{customdata[2]}<extra></extra>",
  };
}

function stepTrace(lines, scale, { steps, indexes, titles }) {
  const points = lines.flatMap((line) => {
    const cases = new Set(line.pairs.map((pair) => pair[0]));
    const groups = new Map();
    for (const step of steps.filter((each) => cases.has(each.case))) {
      groups.set(step.place, [...(groups.get(step.place) ?? []), step]);
    }
    return [...groups].map(([index, group]) => ({ at: indexes.indexOf(index), line, group }));
  });
  return {
    name: "lasting step",
    showlegend: false,
    mode: "markers",
    x: points.map(({ at }) => indexes[at]),
    y: points.map(({ at, line }) => scale.y(line.values[at])),
    marker: {
      size: 11,
      color: "#b00020",
      symbol: points.map(({ group }) => (mean(group.map(share)) > 0 ? "triangle-up" : "triangle-down")),
    },
    hoverinfo: "text",
    hovertext: points.map(({ at, line, group }) => [
      titles[at],
      `${escaped(line.trend.formula)}: ${shown(line.trend, line.values[at])}`,
      `cases: ${line.cases[at]}, records: ${line.records[at]}`,
      ...group.map((step) => `step in ${escaped(step.case)}: ${percent(step)}`),
    ].join("<br>")),
  };
}

// Marks the commits with the largest total steps by a labeled vertical line, as far as space allows.
function marks(steps, length) {
  const sizes = new Map();
  for (const step of steps) sizes.set(step.place, (sizes.get(step.place) ?? 0) + Math.abs(share(step)));
  const marked = [];
  for (const index of [...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a))) {
    if (marked.every((other) => Math.abs(other - index) >= length / MOST_TICKS)) marked.push(index);
  }
  return {
    shapes: marked.map((x) => ({
      type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: "#b00020", width: 1, dash: "dot" },
    })),
    annotations: marked.map((x) => ({
      x, yref: "paper", y: 1, yanchor: "bottom", showarrow: false,
      text: escaped(data.commits[x].label), font: { color: "#b00020", size: 11 },
    })),
  };
}

function plot(id, traces, scale, legend, { indexes, steps }) {
  const ticks = indexes.filter((_, at) => at % Math.ceil(indexes.length / MOST_TICKS) === 0);
  const pad = 0.02 * indexes.length + 0.1;
  Plotly.react(id, traces, {
    margin: { t: 22, r: 10, b: 36, l: 80 },
    hovermode: "closest",
    showlegend: true,
    legend,
    xaxis: {
      tickvals: ticks, ticktext: ticks.map((at) => escaped(data.commits[at].label)), automargin: true,
      range: [indexes[0] - pad, indexes.at(-1) + pad], zeroline: false, tickfont: { size: 11 },
    },
    yaxis: { zeroline: false, automargin: true, ...scale.axis },
    ...marks(steps, indexes.length),
  }, { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] });
}

function drawSpeedups(state) {
  const lines = state.view.speedups.map((trend) => lineOf(trend, state));
  const names = lines.map(({ trend, pairs }, n) => `(${n + 1}) ${trend.formula}${pairs.length ? "" : ": no results"}`);
  const scale = scaleFor(lines, "x");
  const traces = lines.map((line, n) => traceOf(line, n, names[n], scale, state));
  plot("speedups", traces, scale, { orientation: "h", y: -0.14 }, state);
  fillTable("latest", lines.map((line, n) => {
    const at = line.values.findLastIndex((value) => !Number.isNaN(value));
    if (at < 0) return [names[n], "-", "-", "-", "-"];
    const commit = data.commits[state.indexes[at]].label;
    return [names[n], shown(line.trend, line.values[at]), commit, rounded(line.cases[at]), rounded(line.records[at])];
  }));
}

function drawOverhead(id, kind, state) {
  const every = state.view.overheads.filter((trend) => trend.kind === kind);
  const lines = every.map((trend) => lineOf(trend, state)).filter((line) => line.pairs.length);
  const scale = scaleFor(lines, kind === "ratio" ? "x" : " ns");
  const traces = lines.map((line) => traceOf(line, every.indexOf(line.trend), line.trend.name, scale, state));
  plot(id, [...traces, stepTrace(lines, scale, state)], scale, { font: { size: 11 } }, state);
}

const largestFirst = (steps) => [...steps].sort((a, b) => Math.abs(share(b)) - Math.abs(share(a)));

function drawStepped(state) {
  const { view, indexes, steps } = state;
  const cases = [...new Set(largestFirst(steps).map((step) => step.case))].slice(0, MOST_STEP_ROWS);
  const lines = cases.map((id) => {
    const times = indexes.map((index) => view.ns[id][index] ?? NaN);
    return {
      trend: { kind: "ratio", formula: id },
      pairs: [[id]],
      values: times.map((ns) => ns / known(times)[0]),
      cases: times.map((ns) => Number(!Number.isNaN(ns))),
      records: indexes.map((index) => view.records[id][index]),
    };
  });
  const scale = scaleFor(lines, "x");
  const traces = lines.flatMap((line, n) => {
    const shared = { legendgroup: cases[n], visible: n < MOST_LINES_SHOWN || "legendonly" };
    return [traceOf(line, n, cases[n], scale, state), stepTrace([line], scale, state)].map((trace) =>
      ({ ...trace, ...shared, meta: cases[n] }));
  });
  plot("stepped", traces, scale, { font: { size: 11 }, tracegroupgap: 0 }, state);
}

function listSteps({ steps }) {
  const largest = largestFirst(steps).slice(0, MOST_STEP_ROWS).sort((a, b) => b.place - a.place);
  byId("step-count").textContent =
    counted(steps.length, "step") + (steps.length > largest.length ? `; these are the largest ${largest.length}.` : ".");
  byId("with-steps").hidden = !steps.length;
  fillTable("steps", largest.map((step) => {
    const { label, subject } = data.commits[step.place];
    const times = [rounded(step.before_ns), rounded(step.after_ns), percent(step)];
    return [label, subject, data.commits[step.previous].label, step.case, ...times, step.command];
  }));
  [...byId("steps").tBodies[0].rows].forEach((row, at) =>
    Object.assign(row.dataset, { case: largest[at].case, place: largest[at].place }));
}

function showStep({ points: [point] }) {
  for (const row of byId("steps").tBodies[0].rows) {
    const chosen = row.dataset.case === point.data.meta && Number(row.dataset.place) === point.x;
    if (row.classList.toggle("chosen", chosen)) row.scrollIntoView({ block: "nearest" });
  }
}

// Filters

const machineOf = (view) => `${view.machine}, Python ${view.python}, ${view.package}`;
const eagerId = (id) => id.split("/").slice(0, 3).join("/");

function chosenView() {
  const here = data.views.filter((view) => machineOf(view) === byId("machine").value);
  fillSelect("device", here.map((view) => [view.device, view.device]), byId("device").value);
  return here.find((view) => view.device === byId("device").value);
}

// An invalid pattern selects no cases, and the status line says why.
function chosenCases(view) {
  try {
    const pattern = new RegExp(byId("cases").value);
    byId("cases").ariaInvalid = "false";
    return view.chosen.filter((id) => pattern.test(id) || pattern.test(id.replace("quantised", "quantized")));
  } catch {
    byId("cases").ariaInvalid = "true";
    return [];
  }
}

function chosenBase(view, indexes, subjects) {
  const commits = indexes.map((at) => [at, titled(data.commits[at])]);
  fillSelect("base", [["", "the oldest in the range"], ...commits], byId("base").value);
  if (byId("base").value) return Number(byId("base").value);
  const eager = view.speedups[0].pairs.filter((pair) => subjects.has(pair[2]));
  return indexes.find((at) => eager.some(([id]) => view.ns[id][at] !== null)) ?? indexes[0];
}

function draw() {
  const view = chosenView();
  const [from, to] = ["from", "to"].map((id) => Number(byId(id).value)).sort((a, b) => a - b);
  const indexes = Array.from({ length: to - from + 1 }, (_, at) => from + at);
  const cases = new Set(chosenCases(view));
  const subjects = new Set([...cases].map(eagerId));
  const base = chosenBase(view, indexes, subjects);
  const steps = view.steps.filter((step) => cases.has(step.case) && from < step.place && step.place <= to);
  const titles = indexes.map((at) => escaped(titled(data.commits[at])));
  const state = { view, indexes, base, subjects, steps, titles };

  byId("status").textContent = byId("cases").ariaInvalid === "true"
    ? "The filter is not a regular expression."
    : `${counted(cases.size, "case")} over ${counted(indexes.length, "commit")}. The base is ${data.commits[base].label}.`;
  drawSpeedups(state);
  drawOverhead("ratios", "ratio", state);
  drawOverhead("differences", "difference", state);
  listSteps(state);
  drawStepped(state);
}

for (const { level, text } of data.notices) {
  const element = (tag, fields) => Object.assign(document.createElement(tag), fields);
  const line = byId("notices").appendChild(element("p", { className: level }));
  // The split cycles through plain text, a code span's backticks, and the span's content.
  text.split(/(`+)(.+?)\1/).forEach((piece, number) => {
    if (number % 3 !== 1) line.append(element(number % 3 ? "code" : "span", { textContent: piece }));
  });
}
const everyCommit = data.commits.map((commit, at) => [at, titled(commit)]);
fillSelect("machine", [...new Set(data.views.map(machineOf))].map((name) => [name, name]));
fillSelect("from", everyCommit, 0);
fillSelect("to", everyCommit, everyCommit.length - 1);
fillSelect("base", [["", ""], ...everyCommit], data.base);
byId("filters").addEventListener("input", draw);
// A chart that was drawn while hidden has the wrong width.
byId("overheads").addEventListener("toggle", (event) => {
  for (const id of event.target.open ? ["ratios", "differences"] : []) Plotly.Plots.resize(id);
});
draw();
byId("stepped").on("plotly_click", showStep);
