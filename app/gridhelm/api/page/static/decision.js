// One stored decision: by its id, the last one before a time, the worst of a period, or the site's last.

import { get } from "./api.js";
import { age, clockOf, daysUpTo, hasLapsed } from "./clock.js";
import { empty, h, noDecisionYet, notice } from "./dom.js";
import { explained } from "./explained.js";
import { number } from "./format.js";
import { toDecision, toDecisionAt, toPeriod, toWhatIf } from "./links.js";

const REFRESH_MS = 10_000;

export async function decisionView({ fleet, site, query }) {
  const decision = await findDecision(site, query);
  if (!decision && query.before) return { content: empty("No earlier decision", "This is where the site's record begins.") };
  if (!decision) return { content: empty("No decision yet", noDecisionYet()), refreshMs: REFRESH_MS };
  const explanation = await get(`decisions/${decision.id}/explanation`);
  const clock = clockOf(site);
  const [start, end] = [decision.valid_from, decision.valid_until].map(Date.parse);
  const links = [
    h("a", { id: "earlier", href: toDecisionAt(site.name, decision.valid_from) }, "Earlier decision"),
    h("a", { href: toPeriod(site.name, daysUpTo(start, 1, clock)) }, "That day"),
    h("a", { href: toWhatIf(site.name, decision.id) }, "What if, from here"),
  ];
  const footnote = `${decision.model_version ? `Model ${decision.model_version}` : "No model"} · solved in ${number(decision.solve_ms)} ms · id ${decision.id}`;
  const isLatest = decision.id === (site.activity?.last_decision ?? decision).id;
  const content = [
    isLatest ? lapse(decision, Date.parse(fleet.now)) : replaced(site),
    explained(clock.rangeText(start, end), decision, explanation, links),
    h("p", { class: "quiet help" }, footnote),
  ];
  return { content, refreshMs: isLatest && REFRESH_MS };
}

const lapse = (decision, now) =>
  hasLapsed(decision, now) && notice("warn", `This decision ran out ${age(Date.parse(decision.valid_until), now)}, and the EMS has asked for none since.`);

const replaced = (site) =>
  notice("plain", "This is not the site's latest decision. ", h("a", { href: toDecision(site.name) }, "Show the latest"));

export async function findDecision(site, { id, before, worst_since: since, worst_until: until }) {
  if (since && until) {
    const [worst] = (await get(`sites/${site.name}/series`, { since, until })).unbalances;
    return findDecision(site, worst ? { id: worst.id } : { before: until });
  }
  if (id) {
    const decision = await get(`decisions/${encodeURIComponent(id)}`);
    if (decision.site !== site.name) throw new Error(`That decision is for the site ${decision.site}.`);
    return decision;
  }
  if (!before && site.activity) return site.activity.last_decision;
  const { decisions } = await get("decisions", { site: site.name, limit: 1, ...(before && { until: before }) });
  return decisions[0];
}
