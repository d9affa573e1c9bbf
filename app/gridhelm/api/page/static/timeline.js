// The chart of a period, with a cursor that the mouse, a finger or the arrow keys move.

import { iso } from "./clock.js";
import { fill, h, swatch } from "./dom.js";
import { count, kw, percent, price } from "./format.js";
import { toDecisionAt, toPeriod } from "./links.js";
import { axis, plot } from "./plot.js";
import { timeTicks } from "./ticks.js";
import { drawing, isUnbalanced } from "./traces.js";

const MARGIN = { l: 44, r: 8, t: 24, b: 28 };
const FINEST_MS = 1000;
const HELP = "Point at the chart, or use the arrow keys, to read it. Click or press Enter to look closer; drag to zoom.";

// What the operator is reading outlasts a refresh of the same chart.
let reading = {};

export function timeline(site, period, { points, width_ms: widthMs }, clock) {
  const { since, until } = period;
  const chart = h("div", { class: "plot", "aria-hidden": "true" });
  const cursor = h("div", { class: "cursor" });
  const track = h("div", { class: "track", style: `inset: ${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px` }, cursor);
  const readout = h("div", { class: "readout" });
  const slider = { role: "slider", tabindex: 0, "aria-label": "Time", "aria-valuemin": 0, "aria-valuemax": points.length - 1 };
  const frame = h("div", { id: "chart", class: "frame", ...slider, onkeydown, onpointermove: follow, onpointerdown: follow }, chart, track);
  const usesMouse = matchMedia("(pointer: fine)").matches;
  let selected;

  const zoomedTo = (start, end) => toPeriod(site.name, { since: start, until: end });
  const isMean = (point) => point.decisions > 1 && widthMs > FINEST_MS;
  // The last decision of a burst may stand for a whole step, and a zoom on all of that would get no closer.
  const closer = (point) =>
    isMean(point) ? zoomedTo(point.start_ms, Math.min(point.end_ms, point.start_ms + 2 * widthMs)) : toDecisionAt(site.name, iso(point.end_ms));
  const positionAt = (instant) => Math.max(0, points.findLastIndex((point) => point.start_ms <= instant));
  const identity = [site.name, since, until].join();

  function select(position) {
    selected = Math.min(Math.max(position, 0), points.length - 1);
    const point = points[selected];
    reading = selected < points.length - 1 ? { identity, instant: point.start_ms } : {};
    const share = (ms) => `${(100 * ms) / (until - since)}%`;
    Object.assign(cursor.style, { left: share(point.start_ms - since), width: share(point.end_ms - point.start_ms) });
    const when = clock.rangeText(point.start_ms, point.end_ms);
    const values = readings(site.definition, point);
    const link = h("a", { id: "closer", href: closer(point) }, isMean(point) ? `Mean of ${count(point.decisions, "decision")}: zoom in` : "Explain this decision");
    fill(
      readout,
      h("p", {}, h("strong", {}, when), link),
      h("ul", { class: "legend" }, values.map(([kind, label, value]) => h("li", {}, swatch(kind), label, " ", h("b", {}, value)))),
    );
    frame.ariaValueNow = selected;
    frame.ariaValueText = [when, ...values.map(([, label, value]) => `${label} ${value}`)].join(", ");
  }

  function follow({ clientX }) {
    const { left, width } = track.getBoundingClientRect();
    const position = positionAt(since + ((clientX - left) / width) * (until - since));
    if (position !== selected) select(position);
  }

  function onkeydown(event) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageDown: -24, PageUp: 24, Home: -Infinity, End: Infinity };
    if (event.key === "Enter") location.hash = closer(points[selected]);
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    select(selected + moves[event.key]);
  }

  async function draw() {
    const { traces, layout, lowestAxis } = drawing(site.definition, points, period);
    const ticks = timeTicks(period, clock, track.clientWidth);
    const xaxis = axis({ type: "linear", range: [since, until], anchor: lowestAxis, fixedrange: !usesMouse, tickangle: 0, showgrid: false, ticks: "outside", ...ticks });
    await plot(chart, traces, { ...layout, xaxis, margin: MARGIN, hovermode: false, dragmode: usesMouse && "zoom" });
    chart.on?.("plotly_relayout", ({ "xaxis.range[0]": start, "xaxis.range[1]": end }) => {
      if (start < end) location.hash = zoomedTo(start, end);
    });
    // A finger has no hover, so its tap only selects.
    if (usesMouse) chart.addEventListener("click", () => (location.hash = closer(points[selected])));
  }

  select(positionAt(reading.identity === identity ? reading.instant : Infinity));
  const help = h("p", { class: "quiet help" }, usesMouse ? HELP : "Touch the chart to read it.", " Below zero is charging and export.");
  return { element: h("section", { class: "card timeline", "aria-label": "Timeline" }, readout, frame, help), draw };
}

function readings({ generators, batteries, grid, currency }, point) {
  const peaks = [[point.peak_unserved_kw, "unserved"], [point.peak_surplus_kw, "surplus"]].filter(([peak]) => peak > 0);
  return [
    ["ink line", "Load", kw(point.load_kw)],
    ["pv", "PV", kw(point.pv_kw)],
    generators.length > 0 && ["generator", "Generators", kw(point.generator_kw)],
    grid && ["grid", "Grid", kw(point.import_kw - point.export_kw)],
    batteries.length > 0 && ["battery", "Batteries", kw(point.discharge_kw - point.charge_kw)],
    point.soc !== null && ["battery line", "SOC", percent(point.soc)],
    grid && ["price line", "Import price", price(point.import_price, currency)],
    grid && ["edge line", "Export price", price(point.export_price, currency)],
    ["unbalance", point.decisions > 1 ? "Peak unbalance" : "Unbalance", isUnbalanced(point) ? peaks.map(([peak, kind]) => `${kw(peak)} ${kind}`).join(", ") : "none"],
  ].filter(Boolean);
}
