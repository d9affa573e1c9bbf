// A period in figures.

import { figure, figures, h } from "./dom.js";
import { count, kw, kwh, money, number, percent } from "./format.js";

export function totals({ definition }, { total, peaks }, clock) {
  const { currency, generators, grid } = definition;
  const fallbacks = total.fallbacks ? `, ${number(total.fallbacks)} by the plain rule` : "";
  const shareOfLoad = (energy) => total.load_kwh > 0 && `${percent(energy / (total.load_kwh + total.flexible_kwh))} of the load`;
  const missed = total.missed_kwh > 0 && `${kwh(total.missed_kwh)} missed, by ${count(total.missed_jobs, "job")}`;
  return h(
    "div",
    { class: "card" },
    figures(
      figure("Cost", money(total.cost, currency), count(total.decisions, "decision") + fallbacks),
      figure("Load", kwh(total.load_kwh), `over ${count(total.hours, "hour")}`),
      (total.flexible_kwh > 0 || missed) && figure("Jobs", kwh(total.flexible_kwh), missed || "no deadline missed", missed ? "bad" : ""),
      figure("PV used", kwh(total.pv_kwh), total.curtailed_kwh ? `${kwh(total.curtailed_kwh)} curtailed` : shareOfLoad(total.pv_kwh)),
      (generators.length > 0 || total.generator_kwh > 0) && figure("Generated", kwh(total.generator_kwh), shareOfLoad(total.generator_kwh)),
      (grid || total.import_kwh + total.export_kwh > 0) && figure("Imported", kwh(total.import_kwh), `${kwh(total.export_kwh)} exported`),
      total.metered && metered(total.metered, currency),
      highest(peaks).map((peak) => billed(peak, currency, clock)),
    ),
  );
}

/** Both over the same hours: those for which the EMS sent its meter. */
const metered = (meter, currency) =>
  figure("Grid cost, metered", money(meter.grid_cost, currency), `${money(meter.decided_grid_cost, currency)} as decided, over ${count(meter.hours, "hour")}`);

/** For each demand charge, the billing period with the highest peak. */
const highest = (peaks) => [...new Map([...peaks].sort((a, b) => a.peak_kw - b.peak_kw).map((peak) => [peak.name, peak])).values()];

function billed({ name, since, until, peak_kw: peakKw, cost, doubted_kw: doubtedKw }, currency, clock) {
  const days = new Set([Date.parse(since), Date.parse(until) - 1].map(clock.dayText));
  const doubted = doubtedKw ? `; a doubtful ${kw(doubtedKw)} is left out` : "";
  return figure(`Peak, ${name}`, kw(peakKw), `${money(cost, currency)} for ${[...days].join(" to ")}${doubted}`);
}
