// The chart of a period, with a cursor that the mouse, a finger or the arrow keys move.

import { iso } from "./clock.js";
import { fill, h, swatch } from "./dom.js";
import { count } from "./format.js";
import { toDecisionAt, toPeriod, toWorstDecision } from "./links.js";
import { axis, plot } from "./plot.js";
import { readings } from "./readout.js";
import { timeTicks } from "./ticks.js";
import { drawing, isUnbalanced, kindsIn, middle } from "./traces.js";

const MARGIN = { l: 44, r: 8, t: 24, b: 28 };
const FINEST_MS = 1000;
// How near the pointer must come to a marker, and to a point that is too thin to hit.
const MARKER_REACH_PX = 12;
const POINT_REACH_PX = 3;
const LEAST_DRAG_PX = 8;
const HELP = "Point at the chart, or use the arrow keys, to read it. Click or press Enter to look closer; drag to zoom.";
const TOUCH_HELP = "Touch the chart to read it, or a red marker to open its decision.";

// What the operator is reading outlasts a refresh of the same chart.
let reading = {};

export function timeline(site, period, series, clock) {
  const [{ since, until }, { points, peaks, windows, width_ms: widthMs }] = [period, series];
  const latest = points.findLast((point) => !point.planned) ?? points[0];
  const chart = h("div", { class: "plot", "aria-hidden": "true", onclick });
  const cursor = h("div", { class: "cursor" });
  const track = h("div", { class: "track", style: `inset: ${MARGIN.t}px ${MARGIN.r}px ${MARGIN.b}px ${MARGIN.l}px` }, cursor);
  const readout = h("div", { class: "readout" });
  const slider = { role: "slider", tabindex: 0, "aria-label": "Time", "aria-valuemin": 0, "aria-valuemax": points.length - 1 };
  const frame = h("div", { id: "chart", class: "frame", ...slider, onkeydown, onpointermove: follow, onpointerdown }, chart, track);
  const usesMouse = !matchMedia("(pointer: coarse)").matches;
  const kinds = kindsIn(site.definition, points);
  chart.style.setProperty("--stores", kinds.stores.length);
  let selected;
  let markerBand;
  let aim = {};
  let pressedAtX;

  const zoomedTo = (start, end) => toPeriod(site.name, { since: start, until: end });
  const isMean = (point) => point.decisions > 1 && widthMs > FINEST_MS;
  // The last decision of a burst may stand for a whole step, and a zoom on all of that would get no closer.
  const closer = (point) =>
    isMean(point) ? zoomedTo(point.start_ms, Math.min(point.end_ms, point.start_ms + 2 * widthMs)) : toDecisionAt(site.name, iso(point.end_ms));
  const positionAt = (instant) => Math.max(0, points.findLastIndex((point) => point.start_ms <= instant));
  const identity = [site.name, since].join();

  function select(position) {
    selected = Math.min(Math.max(position, 0), points.length - 1);
    const point = points[selected];
    reading = point === latest ? {} : { identity, instant: point.start_ms };
    const share = (ms) => `${(100 * ms) / (until - since)}%`;
    Object.assign(cursor.style, { left: share(point.start_ms - since), width: share(point.end_ms - point.start_ms) });
    const when = clock.rangeText(point.start_ms, point.end_ms);
    const values = readings(point, kinds, site.definition.currency);
    const link = h("a", { id: "closer", href: closer(point) }, isMean(point) ? `Mean of ${count(point.decisions, "decision")}: zoom in` : "Explain this decision");
    fill(
      readout,
      h("p", {}, h("strong", {}, when), point.planned ? h("span", { class: "quiet" }, "Planned, from forecasts") : link),
      h("ul", { class: "legend" }, values.map(([kind, label, value]) => h("li", {}, swatch(kind), label, " ", h("b", {}, value)))),
    );
    frame.classList.remove("in-gap");
    frame.ariaValueNow = selected;
    frame.ariaValueText = [point.planned ? `Planned for ${when}` : when, ...values.map(([, label, value]) => `${label} ${value}`)].join(", ");
  }

  /** What the pointer is on: a marker of unbalance, a point, or in a gap neither. */
  function aimOf({ clientX, clientY }) {
    const { left, bottom, width, height } = track.getBoundingClientRect();
    const msPerPx = (until - since) / width;
    const instant = since + (clientX - left) * msPerPx;
    const [low, high] = markerBand ? markerBand.map((share) => bottom - share * height) : [];
    const amongMarkers = clientY <= low + MARKER_REACH_PX && clientY >= high - MARKER_REACH_PX;
    const marker = amongMarkers && nearest(points.filter(isUnbalanced), (each) => Math.abs(middle(each) - instant), MARKER_REACH_PX * msPerPx);
    if (marker) return { point: marker, isMarker: true };
    return { point: nearest(points, (each) => Math.max(each.start_ms - instant, instant - each.end_ms), POINT_REACH_PX * msPerPx) };
  }

  function follow(event) {
    aim = aimOf(event);
    if (aim.point) return select(points.indexOf(aim.point));
    frame.classList.add("in-gap");
    fill(readout.firstChild, h("strong", {}, "No decision stood at this time"));
    readout.querySelectorAll("b").forEach((value) => fill(value, "–"));
  }

  function onpointerdown(event) {
    pressedAtX = event.clientX;
    follow(event);
  }

  /** A finger has no hover, so its tap opens only a marker. Firefox ends a drag with a click too. */
  function onclick({ clientX }) {
    const { point, isMarker } = aim;
    if (!point || point.planned || Math.abs(clientX - pressedAtX) >= LEAST_DRAG_PX) return;
    if (isMarker) location.hash = toWorstDecision(site.name, { since: point.start_ms, until: point.end_ms });
    else if (usesMouse) location.hash = closer(point);
  }

  function onkeydown(event) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageDown: -24, PageUp: 24, Home: -Infinity, End: Infinity };
    if (event.key === "Enter" && !points[selected].planned) location.hash = closer(points[selected]);
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    select(selected + moves[event.key]);
  }

  async function draw() {
    const { traces, layout, lowestAxis, ...drawn } = drawing(kinds, series, period);
    markerBand = drawn.markerBand;
    const ticks = timeTicks(period, clock, track.clientWidth);
    const xaxis = axis({ type: "linear", range: [since, until], anchor: lowestAxis, fixedrange: !usesMouse, tickangle: 0, showgrid: false, ticks: "outside", ...ticks });
    await plot(chart, traces, { ...layout, xaxis, margin: MARGIN, hovermode: false, dragmode: usesMouse && "zoom" });
    chart.on?.("plotly_relayout", ({ "xaxis.range[0]": start, "xaxis.range[1]": end }) => {
      if (start < end) location.hash = zoomedTo(start, end);
    });
  }

  select(positionAt(reading.identity === identity ? reading.instant : latest.start_ms));
  const help = h(
    "p",
    { class: "quiet help" },
    usesMouse ? HELP : TOUCH_HELP,
    kinds.jobs ? " Below zero are jobs, charging and export." : " Below zero is charging and export.",
    peaks.length > 0 && " The dashed line is the billing period's peak.",
    windows.length > 0 && " An orange band is an announced limit or an override.",
  );
  return { element: h("section", { class: "card timeline", "aria-label": "Timeline" }, readout, frame, help), draw };
}

function nearest(items, distance, reach) {
  return items.filter((item) => distance(item) <= reach).sort((a, b) => distance(a) - distance(b))[0];
}
