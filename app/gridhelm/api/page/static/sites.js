// Every site at a glance.

import { MINUTE, age, clockOf } from "./clock.js";
import { badge, empty, failure, figure, figures, h, noDecisionYet, notice, swatch, warnings } from "./dom.js";
import { count, kw, money, unbalance, unbalancedEnergy } from "./format.js";
import { toDecision, toModels, toSite, toWhatIf } from "./links.js";
import { recentDays } from "./site.js";

const REFRESH_MS = 10_000;
const WAITING_REFRESH_MS = 1500;
const GRACE_MS = 2 * MINUTE;
const WORST_FIRST = ["bad", "warn", "good", "plain"];

export async function sitesView({ fleet }) {
  const now = Date.parse(fleet.now);
  const rank = (site) => WORST_FIRST.indexOf(condition(site, now)[0]);
  const cards = [...fleet.sites].sort((a, b) => rank(a) - rank(b)).map((site) => siteCard(site, now));
  const none = empty("No site yet", [
    "Add one with ",
    h("code", {}, "gridhelm train SITE.toml HISTORY.csv --registry DIR"),
    ". It will appear here, if your key is for it.",
  ]);
  const anyDecision = fleet.sites.some((site) => site.activity?.last_decision);
  // A lone site leaves room for its chart. The card matters more, so it shows even if the chart cannot.
  const recent = cards.length === 1 && anyDecision ? await recentDays(fleet.sites[0], now).catch((error) => ({ content: failure(error) })) : {};
  return {
    content: [h("h1", {}, "Sites"), cards.length ? h("div", { class: "sites" }, cards) : none, recent.content],
    draw: recent.draw,
    refreshMs: fleet.demo && !anyDecision ? WAITING_REFRESH_MS : REFRESH_MS,
  };
}

function siteCard(site, now) {
  const last = site.activity?.last_decision;
  return h(
    "article",
    { class: "card site" },
    h("header", {}, h("h2", {}, h("a", { href: toSite(site.name) }, site.name)), badge(...condition(site, now))),
    last && h("div", { class: "now" }, activity(site, now), supply(last)),
    !site.activity && notice("bad", "The database does not answer. New decisions wait in the spool until it does."),
    site.activity && !last && h("p", {}, noDecisionYet()),
    warnings(noticesOf(site)),
    h(
      "footer",
      {},
      h("a", { href: toModels(site.name) }, site.model_version ? `Model ${site.model_version}` : "No model: a plain rule decides"),
      last ? h("a", { href: toDecision(site.name) }, "Explain the last decision") : h("a", { href: toWhatIf(site.name) }, "Try a what-if"),
    ),
  );
}

/** A decision repeats what is wrong in the registry. */
function noticesOf(site) {
  const all = [...site.warnings, ...(site.activity?.last_decision?.warnings ?? [])];
  return [...new Map(all.map((each) => [each.message, each])).values()];
}

/** The tone and the words of the one thing that most needs attention. */
function condition(site, now) {
  const [{ activity }, notices] = [site, noticesOf(site)];
  if (!activity) return ["warn", "Unknown"];
  const last = activity.last_decision;
  if (!last) return ["plain", "No decision yet"];
  if (last.unbalance_kw) return ["bad", unbalance(last.unbalance_kw)];
  if (now > Date.parse(last.valid_until) + GRACE_MS) return ["warn", "No recent call"];
  if (now < Date.parse(last.valid_from) - GRACE_MS) return ["warn", "Stamped in the future"];
  return notices.length ? ["warn", count(notices.length, "warning")] : ["good", "Balanced"];
}

function activity(site, now) {
  const { definition, activity: { last_decision: last, today } } = site;
  const decided = Date.parse(last.valid_from);
  const unbalanced = unbalancedEnergy(today);
  return figures(
    figure("Last decision", age(decided, now), clockOf(site).text(decided)),
    figure("Cost today", today.hours ? money(today.cost, definition.currency) : "–", count(today.decisions, "decision")),
    figure("Unbalance today", today.hours ? unbalanced || "None" : "–", null, unbalanced && "bad"),
  );
}

function supply(decision) {
  const fed = (assets) => Object.values(assets).reduce((sum, { power_kw }) => sum + Math.max(power_kw, 0), 0);
  const sources = [
    ["pv", "PV", decision.pv_kw],
    ["generator", "Generators", fed(decision.generators)],
    ["grid", "Grid", decision.grid_kw],
    ["battery", "Batteries", fed(decision.batteries)],
    ["unbalance", "Unserved", decision.unbalance_kw],
  ].filter(([, , powerKw]) => powerKw > 0);
  const total = sources.reduce((sum, [, , powerKw]) => sum + powerKw, 0);
  const share = ([kind, , powerKw]) => h("span", { class: kind, style: `flex: ${(100 * powerKw) / total}` });
  return h(
    "div",
    {},
    h("small", {}, "Supply in the last decision"),
    h("div", { class: "mix", "aria-hidden": "true" }, sources.map(share)),
    h("ul", { class: "legend" }, sources.map(([kind, label, powerKw]) => h("li", {}, swatch(kind), label, h("b", {}, kw(powerKw))))),
  );
}
