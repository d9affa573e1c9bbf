// What lies ahead of a site's last decision: the plan, as points of the timeline, and the announced limits.

import { get } from "./api.js";

// A row is a mean of scenarios. An unbalance below this share of the load stands for an unlikely one.
const NOTABLE_SHARE = 0.05;

/** A plan that cannot be had must not hide the past, so it comes back as an `error`. */
export async function ahead(site) {
  const last = site.activity.last_decision;
  const band = (label) => (window) => ({ since: Date.parse(window.from), until: Date.parse(window.until), label: label ?? labelOf(window) });
  const windows = [...(last.request.limits_ahead ?? []).map(band()), ...site.overrides.map(({ override }) => override).map(band("Override"))];
  try {
    const { plan } = await get(`sites/${site.name}/plan`, { at: last.valid_from });
    return { windows, points: pointsOf(plan, site.definition) };
  } catch (error) {
    return { windows, points: [], error };
  }
}

/** In fixed words, as the chart gets no user's text. */
function labelOf({ grid, batteries, generators, heat_stores: stores }) {
  if (grid?.available === false) return "Outage";
  if (grid?.import_limit_kw !== undefined) return "Import cap";
  if (grid?.export_limit_kw !== undefined) return "Export cap";
  return batteries ? "Battery limit" : generators ? "Generator limit" : stores ? "Heat limit" : "Limit";
}

/** A point holds the charge at its start, so the first step, which is the decision itself, only supplies that. */
function pointsOf(plan, definition) {
  // The site file may have changed since the decision.
  const batteries = definition.batteries.filter(({ name }) => Object.hasOwn(plan[0].batteries, name));
  const capacityKwh = sum(batteries.map((battery) => battery.capacity_kwh));
  const socAfter = (step) => sum(batteries.map(({ name, capacity_kwh }) => capacity_kwh * step.batteries[name].soc_after)) / capacityKwh;
  return plan.slice(1).map((step, before) => ({ ...pointOf(step), soc: batteries.length ? socAfter(plan[before]) : null }));
}

function pointOf(step) {
  const unbalanceKw = Math.abs(step.unbalance_kw) > NOTABLE_SHARE * Math.max(step.load_kw, 0) ? step.unbalance_kw : 0;
  const [batteryKw, unserved, surplus] = [totalKw(step.batteries), Math.max(unbalanceKw, 0), Math.max(-unbalanceKw, 0)];
  const loads = Object.values(step.flexible_loads);
  return {
    planned: true,
    start_ms: Date.parse(step.start),
    end_ms: Date.parse(step.end),
    load_kw: step.load_kw,
    pv_kw: step.pv_kw,
    generator_kw: totalKw(step.generators),
    flexible_kw: totalKw(loads.filter((load) => !load.expected)),
    heat_kw: totalKw(step.heat_stores),
    units: { heat_stores: step.heat_stores },
    expected_kw: totalKw(loads.filter((load) => load.expected)),
    discharge_kw: Math.max(batteryKw, 0),
    charge_kw: Math.max(-batteryKw, 0),
    import_kw: Math.max(step.grid_kw, 0),
    export_kw: Math.max(-step.grid_kw, 0),
    metered_kw: null,
    unserved_kw: unserved,
    surplus_kw: surplus,
    peak_unserved_kw: unserved,
    peak_surplus_kw: surplus,
    import_price: step.import_price,
    export_price: step.export_price,
  };
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const totalKw = (units) => sum(Object.values(units).map((unit) => unit.power_kw));
