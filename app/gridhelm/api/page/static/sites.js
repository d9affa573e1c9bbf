// Every site at a glance.

import { age, clockOf, hasLapsed, isPremature } from "./clock.js";
import { badge, empty, failure, figure, figures, h, noDecisionYet, notice, swatch } from "./dom.js";
import { count, kw, kwh, money, unbalance, unbalancedEnergy } from "./format.js";
import { toDecision, toModels, toSite, toWhatIf } from "./links.js";
import { troubles, untold, warnings } from "./messages.js";
import { overrideNotices } from "./overrides.js";
import { recentDays } from "./site.js";
import { penalties, saving } from "./totals.js";

const REFRESH_MS = 10_000;
const WAITING_REFRESH_MS = 1500;
const RANKS = Object.fromEntries(
  ["unbalanced", "troubled", "refused", "unknown", "silent", "premature", "missed", "unfollowed", "warned", "overridden", "balanced", "unused"].map((name, rank) => [name, rank]),
);

export async function sitesView({ fleet }) {
  const now = Date.parse(fleet.now);
  const cards = [
    ...fleet.sites.map((site) => ({ ...condition(site, now), card: siteCard(site, now) })),
    ...fleet.refused.map((site) => ({ rank: RANKS.refused, card: refusedCard(site) })),
  ].sort((a, b) => a.rank - b.rank || b.gravity - a.gravity).map(({ card }) => card);
  const none = empty("No site yet", [
    "Add one with ",
    h("code", {}, "gridhelm train SITE.toml HISTORY.csv --registry DIR"),
    ". It will appear here, if your key is for it.",
  ]);
  const charted = fleet.sites.findLast((site) => site.activity?.last_decision);
  // One row of cards leaves room for a chart. The card matters more, so it shows even if the chart cannot.
  const recent = cards.length <= 2 && charted ? await recentDays(charted, now).catch((error) => ({ content: failure(error) })) : {};
  return {
    content: [h("h1", {}, "Sites"), cards.length ? h("div", { class: "sites" }, cards) : none, recent.content],
    draw: recent.draw,
    refreshMs: fleet.demo && !charted ? WAITING_REFRESH_MS : REFRESH_MS,
  };
}

export const refusedCard = ({ name, reason }) =>
  h(
    "article",
    { class: "card site" },
    h("header", {}, h("h2", {}, name), badge("bad", "Not served")),
    notice("bad lines", reason),
    h("p", {}, "Its EMS gets no decisions. The site is served as soon as its file is mended."),
  );

function siteCard(site, now) {
  const last = site.activity?.last_decision;
  const { tone, text } = condition(site, now);
  return h(
    "article",
    { class: "card site" },
    h("header", {}, h("h2", {}, h("a", { href: toSite(site.name) }, site.name)), badge(tone, text)),
    troubles(troublesOf(site, now)),
    last && h("div", { class: "now" }, activity(site, now), supply(last)),
    !site.activity && notice("bad", "The database does not answer. New decisions wait in the spool until it does."),
    site.activity && !last && h("p", {}, noDecisionYet()),
    last && ofToday(site.activity),
    overrideNotices(site),
    warnings(noticesOf(site, now)),
    h(
      "footer",
      {},
      h("a", { href: toModels(site.name) }, site.model_version ? `Model ${site.model_version}` : "No model: the day-one critic decides"),
      last ? h("a", { href: toDecision(site.name) }, "Explain the last decision") : h("a", { href: toWhatIf(site.name) }, "Try a what-if"),
    ),
  );
}

function ofToday({ today, is_followed: isFollowed }) {
  return [
    today.missed_jobs > 0 && notice("bad", `Today ${count(today.missed_jobs, "job")} fell short, by ${kwh(today.missed_kwh)}.`),
    !isFollowed && notice("warn", "The site does not follow gridhelm's orders, as in a trial beside another controller. No saving is claimed."),
  ];
}

function troublesOf(site, now) {
  const last = site.activity?.last_decision;
  return last && !hasLapsed(last, now) ? site.activity.troubles : [];
}

/** A decision repeats what is wrong in the registry. Once it has lapsed, its warnings are not of now. */
function noticesOf(site, now) {
  const last = site.activity?.last_decision;
  const all = [...site.warnings, ...(last && !hasLapsed(last, now) ? untold(last.warnings, site.activity.troubles) : [])];
  return [...new Map(all.map((each) => [each.message, each])).values()];
}

/** The one thing that most needs attention. Within a rank, the graver comes first. */
function condition(site, now) {
  const is = (rank, tone, text, gravity = 0) => ({ rank, tone, text, gravity });
  if (!site.activity) return is(RANKS.unknown, "warn", "Unknown");
  const last = site.activity.last_decision;
  if (!last) return is(RANKS.unused, "plain", "No decision yet");
  if (hasLapsed(last, now)) return is(RANKS.silent, "warn", "No recent call", Date.parse(last.valid_until));
  if (last.unbalance_kw) return is(RANKS.unbalanced, "bad", unbalance(last.unbalance_kw), Math.abs(last.unbalance_kw));
  const { troubles: found, today, is_followed: isFollowed } = site.activity;
  if (found.length) return is(RANKS.troubled, "bad", found[0].badge, found.length);
  if (isPremature(last, now)) return is(RANKS.premature, "warn", "Stamped in the future");
  if (today.missed_jobs) return is(RANKS.missed, "warn", "Job missed today", today.missed_kwh);
  if (!isFollowed) return is(RANKS.unfollowed, "warn", "Orders not followed");
  const warned = noticesOf(site, now).length;
  if (warned) return is(RANKS.warned, "warn", count(warned, "warning"), warned);
  return site.overrides.length ? is(RANKS.overridden, "told", "Overridden") : is(RANKS.balanced, "good", "Balanced");
}

function activity(site, now) {
  const { definition, activity: { last_decision: last, today } } = site;
  const decided = Date.parse(last.valid_from);
  const unbalanced = unbalancedEnergy(today);
  return figures(
    figure("Last decision", age(decided, now), clockOf(site).text(decided)),
    figure("Cost today", today.hours ? money(today.paid, definition.currency) : "–", count(today.decisions, "decision")),
    saving("Saving today", today, definition.currency),
    penalties("Penalties today", today, definition.currency),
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
