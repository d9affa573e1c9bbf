// A period in figures.

import { figure, figures, h } from "./dom.js";
import { count, duration, kw, kwh, money, number, percent } from "./format.js";
import { toDecision } from "./links.js";

export function totals(site, { total, peaks }, clock) {
  const { currency, generators, grid } = site.definition;
  const fallbacks = total.fallbacks ? `, ${number(total.fallbacks)} by the plain rule` : "";
  const shareOfLoad = (energy) => total.load_kwh > 0 && `${percent(energy / (total.load_kwh + total.flexible_kwh + total.heat_kwh))} of the load`;
  const missed = total.missed_kwh > 0 && `${kwh(total.missed_kwh)} missed, by ${count(total.missed_jobs, "job")}`;
  return h(
    "div",
    { class: "card" },
    figures(
      saving("Saving", total, currency),
      penalties("Penalties", total, currency),
      figure("Cost", money(total.paid, currency), count(total.decisions, "decision") + fallbacks),
      figure("Load", kwh(total.load_kwh), `over ${duration(total.hours)}`),
      (total.flexible_kwh > 0 || missed) && figure("Jobs", kwh(total.flexible_kwh), missed || "no deadline missed", missed ? "bad" : ""),
      total.heat_kwh > 0 && figure("Heat", kwh(total.heat_kwh), shareOfLoad(total.heat_kwh)),
      figure("PV used", kwh(total.pv_kwh), total.curtailed_kwh ? `${kwh(total.curtailed_kwh)} curtailed` : shareOfLoad(total.pv_kwh)),
      (generators.length > 0 || total.generator_kwh > 0) && figure("Generated", kwh(total.generator_kwh), shareOfLoad(total.generator_kwh)),
      (grid || total.import_kwh + total.export_kwh > 0) && figure("Imported", kwh(total.import_kwh), `${kwh(total.export_kwh)} exported`),
      total.metered && metered(total.metered, currency),
      latest(peaks).map((peak) => billed(site, peak, clock)),
    ),
  );
}

export function saving(label, total, currency) {
  if (total.saving !== null) return figure(label, money(total.saving, currency), "against the inverter's own rule");
  return figure(label, "–", total.unfollowed_hours > 0 && "orders were not followed");
}

export const penalties = (label, total, currency) =>
  total.penalties >= 0.005 && figure(label, money(total.penalties, currency), "for failures; not paid", "bad");

/** Both over the same hours: those for which the EMS sent its meter. */
const metered = (meter, currency) =>
  figure("Grid cost, metered", money(meter.grid_cost, currency), `${money(meter.decided_grid_cost, currency)} as decided, over ${duration(meter.hours)}`);

/** For each demand charge, its last billing period. They come oldest first. */
const latest = (peaks) => [...new Map(peaks.map((peak) => [peak.name, peak])).values()];

function billed(site, { name, since, until, peak_kw: peakKw, cost, doubted_kw: doubtedKw, set_at: setAt, decision_id: id }, clock) {
  const days = new Set([Date.parse(since), Date.parse(until) - 1].map(clock.dayText));
  const doubted = doubtedKw ? `; a doubtful ${kw(doubtedKw)} is left out` : "";
  const when = setAt && `Set on ${clock.text(Date.parse(setAt))}`;
  const hasRatchet = site.definition.grid?.demand_charges?.some((charge) => charge.name === name && charge.ratchet_share);
  const origin = id ? h("a", { href: toDecision(site.name, id) }, when) : (when ?? (peakKw > 0 && (hasRatchet ? "By the ratchet, or as the EMS reported it" : "As the EMS reported it")));
  return figure(`Peak, ${name}`, kw(peakKw), [`${money(cost, site.definition.currency)} for ${[...days].join(" to ")}${doubted}. `, origin]);
}
