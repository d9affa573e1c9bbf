// One stored decision: by its id, the last one before a time, or the site's last.

import { get } from "./api.js";
import { clockOf, daysUpTo } from "./clock.js";
import { empty, h, noDecisionYet } from "./dom.js";
import { explained } from "./explained.js";
import { number } from "./format.js";
import { toDecisionAt, toPeriod, toWhatIf } from "./links.js";

export async function decisionView({ site, query }) {
  const decision = await findDecision(site, query);
  if (!decision) {
    return { content: query.before ? empty("No earlier decision", "This is where the site's record begins.") : empty("No decision yet", noDecisionYet()) };
  }
  const explanation = await get(`decisions/${decision.id}/explanation`);
  const clock = clockOf(site);
  const [start, end] = [decision.valid_from, decision.valid_until].map(Date.parse);
  const links = [
    h("a", { id: "earlier", href: toDecisionAt(site.name, decision.valid_from) }, "Earlier decision"),
    h("a", { href: toPeriod(site.name, daysUpTo(start, 1, clock)) }, "That day"),
    h("a", { href: toWhatIf(site.name, decision.id) }, "What if, from here"),
  ];
  const footnote = `Model ${decision.model_version ?? "none"} · solved in ${number(decision.solve_ms)} ms · id ${decision.id}`;
  return { content: [explained(clock.rangeText(start, end), decision, explanation, links), h("p", { class: "quiet help" }, footnote)] };
}

export async function findDecision(site, { id, before }) {
  if (id) {
    const decision = await get(`decisions/${encodeURIComponent(id)}`);
    if (decision.site !== site.name) throw new Error(`That decision is for the site ${decision.site}.`);
    return decision;
  }
  if (!before && site.activity) return site.activity.last_decision;
  const { decisions } = await get("decisions", { site: site.name, limit: 1, ...(before && { until: before }) });
  return decisions[0];
}
