// A dry run: readings of the operator's choosing, solved and explained, and stored nowhere.

import { post } from "./api.js";
import { clockOf, iso } from "./clock.js";
import { findDecision } from "./decision.js";
import { empty, failure, field, fill, form, h, notice } from "./dom.js";
import { explained } from "./explained.js";

const ON_SHARE_OF_RATING = 0.02;
const LIVE_LIMITS = ["max_kw", "charge_limit_kw", "discharge_limit_kw", "soc_min", "soc_max", "state_of_health", "import_limit_kw", "export_limit_kw"];

export async function whatIfView({ fleet, site, query }) {
  const base = query.from ? await findDecision(site, { id: query.from }) : site.activity?.last_decision;
  const clock = clockOf(site);
  const start = Date.parse(base?.valid_from ?? fleet.now);
  const sent = base?.request ?? {};
  const inputs = new Map();
  const groups = fieldGroups(site.definition, sent);
  const time = h("input", { type: "datetime-local", required: true, max: "9998-12-31T00:00", value: clock.wall(start) });
  const carried = carriedOver(site.definition, sent);
  const keep = h("input", { type: "checkbox", checked: true });
  const result = h("div", { class: "result stack", tabindex: -1 }, empty("Nothing solved yet", "Change the readings, then choose Solve."));
  const outdated = notice("warn", "The readings have changed since this was solved.");
  let solvedFor;

  function request() {
    const instant = [clock.wall(start), ""].includes(time.value) ? start : clock.instantOf(time.value);
    const body = { site: site.name, timestamp: iso(instant) };
    if (keep.checked) carried.forEach(([path, value]) => put(body, path, value));
    for (const [{ path, scale = 1 }, input] of inputs) {
      if (input.type === "checkbox") put(body, path, input.checked);
      else if (input.value !== "") put(body, path, input.valueAsNumber / scale);
    }
    return body;
  }

  /** An answer must not pass for one to readings that have changed since. */
  function markIfOutdated() {
    outdated.hidden = !solvedFor || solvedFor === JSON.stringify(request());
  }

  async function solve() {
    if (result.ariaBusy === "true") return;
    const asked = request();
    let faults = [];
    result.ariaBusy = true;
    try {
      const answer = await post("dispatch?dry_run=true", asked);
      const explanation = await post("page/explanation", { request: { ...asked, forecast: null }, answer });
      fill(result, outdated, explained("What gridhelm would do", answer, explanation));
      solvedFor = JSON.stringify(asked);
      markIfOutdated();
    } catch (error) {
      faults = error.faults ?? [];
      fill(result, failure(error));
    }
    for (const [{ path }, input] of inputs) input.ariaInvalid = faults.some((fault) => fault.field === path.join("."));
    result.ariaBusy = false;
    result.focus();
  }

  const control = (spec) => {
    inputs.set(spec, inputFor(spec));
    return field(spec.label, inputs.get(spec));
  };
  const origin = base ? `Filled in from the decision of ${clock.text(start)}. ` : "";
  const readings = form(
    { class: "card", oninput: markIfOutdated },
    solve,
    h("p", { class: "quiet" }, `${origin}Nothing is stored, learned from, or sent to the plant.`),
    field("Time", time),
    groups.map(([legend, specs]) => h("fieldset", {}, h("legend", {}, legend), specs.filter(Boolean).map(control))),
    carried.length > 0 && field("Keep that request's forecast and live limits", keep),
    h("button", { class: "primary" }, "Solve"),
  );
  return { content: h("div", { class: "what-if" }, readings, result) };
}

function fieldGroups({ grid, generators, batteries }, sent) {
  const metered = (reading) => (typeof reading === "object" ? Object.values(reading).reduce((a, b) => a + b) : reading);
  const available = (path, reading) => ({ label: "Available", path: [...path, "available"], value: reading?.available ?? true });
  const exportPriceIsNeeded = grid?.export_price_factor === null && grid.export_limit_kw > 0;
  const battery = ({ name }) => {
    const [path, reading] = [["batteries", name], sent.batteries?.[name]];
    const charge = { label: "SOC, %", path: [...path, "soc"], value: reading?.soc ?? 0.5, scale: 100, min: 0, max: 100 };
    return [name, [charge, available(path, reading)]];
  };
  const generator = ({ name, max_kw, min_up_minutes, min_down_minutes }) => {
    const [path, reading] = [["generators", name], sent.generators?.[name]];
    const powerKw = reading?.power_kw ?? 0;
    // As a rule the power tells whether a unit is on. Only a request that said otherwise needs the box.
    const needsOn = reading?.on !== undefined && reading.on !== powerKw > ON_SHARE_OF_RATING * max_kw;
    const minutes = { label: "Minutes on or off", path: [...path, "minutes_in_state"], value: reading?.minutes_in_state, min: 0 };
    return [name, [
      { label: "Power now, kW", path: [...path, "power_kw"], value: powerKw },
      available(path, reading),
      min_up_minutes + min_down_minutes > 0 && minutes,
      needsOn && { label: "Running", path: [...path, "on"], value: reading.on },
    ]];
  };
  return [
    ["Site", [
      { label: "Load, kW", path: ["load_kw"], value: metered(sent.load_kw) },
      { label: "PV available, kW", path: ["pv_kw"], value: metered(sent.pv_kw) ?? 0 },
    ]],
    grid && ["Grid", [
      { label: "Import price", path: ["import_price"], value: sent.import_price },
      { label: "Export price", path: ["export_price"], value: sent.export_price, optional: !exportPriceIsNeeded },
      available(["grid"], sent.grid),
    ]],
    ...batteries.map(battery),
    ...generators.map(generator),
  ].filter(Boolean);
}

function inputFor({ value, scale = 1, min, max, optional }) {
  if (typeof value === "boolean") return h("input", { type: "checkbox", checked: value });
  const shown = typeof value === "number" && Number((scale * value).toFixed(5));
  return h("input", { type: "number", step: "any", value: shown, min, max, required: !optional, placeholder: optional && "By the site file" });
}

/** Paths and values of what the request held beyond the form's fields. */
function carriedOver({ generators, batteries }, sent) {
  const paths = [
    ["forecast"],
    ["pv_capped"],
    ...[["grid"], ...generators.map(({ name }) => ["generators", name]), ...batteries.map(({ name }) => ["batteries", name])]
      .flatMap((asset) => LIVE_LIMITS.map((limit) => [...asset, limit])),
  ];
  return paths
    .map((path) => [path, path.reduce((within, key) => within?.[key], sent)])
    .filter(([, value]) => (value ?? false) !== false);
}

/** The maps have no prototype, as an asset may be called "constructor". */
function put(target, [key, ...rest], value) {
  if (rest.length) put((target[key] ??= Object.create(null)), rest, value);
  else target[key] = value;
}
