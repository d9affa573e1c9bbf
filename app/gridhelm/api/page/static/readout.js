// The values of one point of the timeline, in words.

import { kw, percent, price } from "./format.js";
import { isUnbalanced, storeAt } from "./traces.js";

const celsius = (value) => (value === null ? "–" : `${value.toFixed(1)} °C`);
const isOut = (point) => point.outage_since_ms === point.start_ms && point.outage_until_ms === point.end_ms;

/** Each is a swatch's class, a label and a value. */
export function readings(point, { generators, batteries, jobs, expectedJobs, heat, stores, grid, meter }, currency) {
  const peaks = [[point.peak_unserved_kw, "unserved"], [point.peak_surplus_kw, "surplus"]].filter(([peak]) => peak > 0);
  return [
    ["ink line", "Load", kw(point.load_kw)],
    jobs && ["flexible_load", "Jobs", kw(point.flexible_kw)],
    expectedJobs && ["expected_job", "Expected jobs", kw(point.expected_kw ?? 0)],
    heat && ["heat_store", "Heat", kw(point.heat_kw)],
    ...stores.map((name) => ["heat_store line", name, celsius(storeAt(point, name).temperature_c ?? null)]),
    ["pv", "PV", kw(point.pv_kw)],
    generators && ["generator", "Generators", kw(point.generator_kw)],
    grid && ["grid", "Grid", isOut(point) ? "down" : kw(point.import_kw - point.export_kw)],
    meter && ["ink line", "Grid meter", point.metered_kw === null ? "–" : kw(point.metered_kw)],
    batteries && ["battery", "Batteries", kw(point.discharge_kw - point.charge_kw)],
    batteries && ["battery line", "SOC", point.soc === null ? "–" : percent(point.soc)],
    grid && ["price line", "Import price", price(point.import_price, currency)],
    grid && ["edge line", "Export price", price(point.export_price, currency)],
    ["unbalance", point.decisions > 1 ? "Peak unbalance" : "Unbalance", isUnbalanced(point) ? peaks.map(([peak, kind]) => `${kw(peak)} ${kind}`).join(", ") : "none"],
  ].filter(Boolean);
}
