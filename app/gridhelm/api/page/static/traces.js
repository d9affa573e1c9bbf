// What the timeline draws: supply stacked against load, with panels below for unbalance, the grid, charge and price.

import { asText, axis, colour } from "./plot.js";

const ABOVE = [["generator_kw", "generator"], ["import_kw", "grid"], ["pv_kw", "pv"], ["discharge_kw", "battery"], ["unserved_kw", "unbalance"]];
const BELOW = [["heat_kw", "heat_store"], ["flexible_kw", "flexible_load"], ["expected_kw", "expected_job"], ["charge_kw", "battery"], ["export_kw", "grid"], ["surplus_kw", "unbalance"]];
// More would paint over the chart, and need no pointing out.
const MOST_GUIDES = 30;
const MOST_STORES = 6;
const LEAST_LABEL_SHARE = 1 / 16;
const PANEL_GAP = 0.065;
const USUAL_PANELS = 5;
const TITLE = { xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false };
const ALL_PANELS = { yref: "paper", y0: 0, y1: 1 };
// A call that is a little late leaves no hole worth drawing.
const LEAST_GAP_SHARE = 1 / 2000;

export const isUnbalanced = (point) => point.peak_unserved_kw > 0 || point.peak_surplus_kw > 0;

/** The kinds of asset to show: the site's, and those that it had then. */
export function kindsIn({ generators, batteries, flexible_loads: loads, heat_stores: stores, grid }, points) {
  const any = (...names) => points.some((point) => names.some((name) => point[name]));
  return {
    generators: generators.length > 0 || any("generator_kw"),
    batteries: batteries.length > 0 || any("soc", "charge_kw", "discharge_kw"),
    jobs: loads.length > 0 || any("flexible_kw"),
    heat: stores.length > 0 || any("heat_kw"),
    stores: stores.slice(0, MOST_STORES).map(({ name }) => name),
    expectedJobs: any("expected_kw"),
    meter: points.some((point) => point.metered_kw !== null),
    grid: grid !== null || points.some((point) => !point.planned && (point.import_kw || point.export_kw)),
  };
}

/** Also where the markers of unbalance lie, as shares of the height from the bottom. */
export function drawing({ grid, meter, stores }, { points, peaks: billed, windows, outages }, { since, until }) {
  const runs = unbrokenRuns(points, (until - since) * LEAST_GAP_SHARE);
  const unbalanced = points.filter(isUnbalanced);
  const panels = [
    { title: "Supply and load, kW", height: 3.4, traces: supply(runs) },
    unbalanced.length > 0 && { title: "Unbalance, peak kW", height: 0.8, traces: peaks(unbalanced), axis: { rangemode: "tozero" } },
    (meter || billed.length > 0) && { title: "Grid, kW", height: 1.3, traces: link(runs, billed) },
    points.some((point) => point.soc !== null) && {
      title: "State of charge",
      height: 1,
      traces: [charge(runs)],
      axis: { range: [0, 1.02], tickvals: [0, 0.5, 1], tickformat: ".0%" },
    },
    ...stores.map((name) => ({ title: `${asText(name)}, °C`, height: 1, traces: temperature(runs, name) })),
    grid && { title: "Price per kWh", height: 1, traces: prices(runs) },
  ].filter(Boolean);
  const { layout, ...rest } = arranged(panels);
  const planStart = points.find((point) => point.planned)?.start_ms;
  if (planStart) layout.annotations.push({ ...TITLE, xref: "x", x: planStart, y: 1, text: "Plan", font: { color: colour("ink") } });
  const down = grid ? outages.map((each) => ({ since: each.since_ms, until: each.until_ms, label: "Grid down" })) : [];
  layout.annotations.push(...labels([...down, ...windows], { since, until }));
  const shapes = [
    ...(planStart ? veil(planStart, until) : []),
    ...down.map(outage),
    ...windows.map(announced),
    ...(unbalanced.length <= MOST_GUIDES ? unbalanced.filter((point) => !point.planned).map(guide) : []),
  ];
  return { ...rest, layout: { ...layout, shapes }, markerBand: unbalanced.length > 0 && layout.yaxis2.domain };
}

function arranged(panels) {
  const gap = PANEL_GAP * Math.min(1, USUAL_PANELS / panels.length);
  const unit = (1 - gap * (panels.length - 1)) / panels.reduce((sum, { height }) => sum + height, 0);
  const [traces, layout] = [[], { annotations: [] }];
  let top = 1;
  panels.forEach((panel, position) => {
    const suffix = position ? position + 1 : "";
    const bottom = Math.max(0, top - unit * panel.height);
    layout[`yaxis${suffix}`] = axis({ domain: [bottom, top], nticks: position ? 4 : 7, ...panel.axis });
    layout.annotations.push({ ...TITLE, x: 0, y: top, text: panel.title, font: { color: colour("ink") } });
    traces.push(...panel.traces.map((trace) => ({ mode: "lines", hoverinfo: "skip", ...trace, yaxis: `y${suffix}` })));
    top = bottom - gap;
  });
  return { traces, layout, lowestAxis: `y${panels.length > 1 ? panels.length : ""}` };
}

function unbrokenRuns(points, leastGapMs) {
  const runs = [];
  points.forEach((point, position) => {
    if (!position || point.start_ms - points[position - 1].end_ms > leastGapMs) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

/** Level over each point, and at `between` where no decision stood. */
function steps(runs, valueOf, between = null) {
  const corners = runs.flatMap((run) => [
    [run[0].start_ms, between],
    ...run.flatMap((point) => [[point.start_ms, valueOf(point)], [point.end_ms, valueOf(point)]]),
    [run.at(-1).end_ms, between],
  ]);
  return { x: corners.map(([x]) => x), y: corners.map(([, y]) => y) };
}

function supply(runs) {
  const stack = (layers, sign) =>
    layers.map(([name, kind], position) => ({
      ...steps(runs, (point) => sign * layers.slice(0, position + 1).reduce((sum, [each]) => sum + (point[each] ?? 0), 0), 0),
      name,
      fill: position ? "tonexty" : "tozeroy",
      fillcolor: colour(kind),
      line: { width: 0, simplify: false },
    }));
  return [...stack(ABOVE, 1), ...stack(BELOW, -1), level(runs, "load_kw", "ink")];
}

const level = (runs, name, kind, line) => ({
  ...steps(runs, (point) => point[name]),
  name,
  line: { color: colour(kind), width: 1.4, ...line },
});

/** Decided and metered, under each billing period's peak. */
function link(runs, peaks) {
  const decided = { ...level(runs, "grid_kw", "grid"), ...steps(runs, (point) => point.import_kw - point.export_kw) };
  const billed = {
    name: "peak_kw",
    x: peaks.flatMap(({ since, until }) => [Date.parse(since), Date.parse(until), null]),
    y: peaks.flatMap(({ peak_kw }) => [peak_kw, peak_kw, null]),
    line: { color: colour("warn"), width: 1.4, dash: "dash" },
  };
  return [level(runs, "metered_kw", "ink", { width: 1 }), decided, billed];
}

const prices = (runs) => [level(runs, "export_price", "edge"), level(runs, "import_price", "price")];

export const middle = (point) => (point.start_ms + point.end_ms) / 2;

/** One decision's charge was measured at its start; a mean belongs in the middle. */
const charge = (runs) => curve(runs, "soc", "battery", (point) => point.soc, (point) => (point.decisions > 1 ? middle(point) : point.start_ms));

export const storeAt = (point, name) => (Object.hasOwn(point.units.heat_stores ?? {}, name) ? point.units.heat_stores[name] : {});

/** Within its band. */
function temperature(runs, name) {
  const edge = (key) => ({ ...steps(runs, (point) => storeAt(point, name)[key] ?? null), name: key, line: { color: colour("edge"), width: 1, dash: "dash" } });
  const measured = curve(runs, "temperature_c", "heat_store", (point) => storeAt(point, name).temperature_c ?? null, (point) => point.start_ms);
  return [edge("min_c"), edge("max_c"), measured];
}

function curve(runs, name, kind, valueOf, timeOf) {
  const knots = runs.flatMap((run) => [...run, null]);
  return {
    name,
    x: knots.map((point) => point && timeOf(point)),
    y: knots.map((point) => point && valueOf(point)),
    mode: "lines+markers",
    marker: { size: runs.flatMap((run) => [...run.map(() => (run.length > 1 ? 0 : 5)), 0]), line: { width: 0 } },
    line: { color: colour(kind), width: 2 },
  };
}

const upright = (instant, line) => ({ type: "line", ...ALL_PANELS, x0: instant, x1: instant, line: { width: 1, ...line } });
const band = (x0, x1, look) => ({ type: "rect", ...ALL_PANELS, x0, x1, line: { width: 0 }, ...look });

/** A line through all panels, which shows what charge and price were at an unbalance. */
const guide = (point) => upright(middle(point), { color: colour("unbalance"), dash: "dot" });

/** What is only expected is paler than what was decided. */
const veil = (since, until) => [band(since, until, { fillcolor: colour("card"), opacity: 0.4 }), upright(since, { color: colour("ink") })];

const announced = ({ since, until }) => band(since, until, { fillcolor: colour("announced"), opacity: 0.22 });

/** Its edge keeps a short one visible in a year. */
const outage = ({ since, until }) => band(since, until, { fillcolor: colour("unbalance"), opacity: 0.25, line: { width: 1, color: colour("unbalance") } });

/** Upright, at the top of each band. Where bands crowd, the first has the label. */
function labels(bands, { since, until }) {
  const placed = [];
  for (const { label, ...each } of bands) {
    const x = (Math.max(each.since, since) + Math.min(each.until, until)) / 2;
    const near = placed.filter((other) => Math.abs(other.x - x) < (until - since) * LEAST_LABEL_SHARE);
    if (near.some(({ text }) => text === label)) continue;
    const font = { color: colour("ink"), size: 11 };
    placed.push({ ...TITLE, xref: "x", x, y: 1 - 0.19 * near.length, xanchor: "center", yanchor: "top", textangle: -90, text: label, font, bgcolor: colour("card"), opacity: 0.85 });
  }
  return placed;
}

/** Markers keep their size at any zoom, so a second's unbalance shows in a year. */
function peaks(points) {
  return [["peak_unserved_kw", 1, "triangle-up"], ["peak_surplus_kw", -1, "triangle-down"]].map(([name, sign, symbol]) => {
    const found = points.filter((point) => point[name] > 0);
    const marker = { color: colour("unbalance"), size: 11, symbol };
    return { name, x: found.map(middle), y: found.map((point) => sign * point[name]), mode: "markers", marker, cliponaxis: false };
  });
}
