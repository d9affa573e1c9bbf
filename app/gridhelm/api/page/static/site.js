// One site over a period.

import { get } from "./api.js";
import { DAY, addDays, age, clockOf, daysUpTo, hasLapsed, isPremature, iso } from "./clock.js";
import { empty, failure, field, form, h, noDecisionYet, notice } from "./dom.js";
import { dropDraft } from "./draft.js";
import { unbalance, unbalancedEnergy } from "./format.js";
import { toDecision, toPeriod, toSite, toWhatIf } from "./links.js";
import { troubles, warnings } from "./messages.js";
import { comingDay, outlook } from "./outlook.js";
import { overrideNotices } from "./overrides.js";
import { ahead } from "./plan.js";
import { loadPlotly } from "./plot.js";
import { reportForm } from "./report.js";
import { timeline } from "./timeline.js";
import { totals } from "./totals.js";

const PRESETS = [[1, "Today"], [3, "3 days"], [7, "Week"], [31, "Month"], [365, "Year"]];
const MOST_OUTAGES_LISTED = 5;
const USUAL_DAYS = 3;
const REFRESH_MS = 30_000;
const LONGEST_REFRESHED_MS = 32 * DAY;
// On a longer chart, a day's plan would be too narrow to read.
const LONGEST_WITH_PLAN_MS = 8 * DAY;

export async function siteView({ fleet, site, query }) {
  const clock = clockOf(site);
  const now = Date.parse(fleet.now);
  const period = periodOf(query, site, clock, now);
  const picker = periodPicker(site, period ?? periodOf({}, site, clock, now), clock);
  const refused = (why) => ({ content: [picker, failure(new Error(`Choose again: ${why}.`))] });
  if (!period) return refused("the address needs a since and an until, each a date such as 2027-01-21 or a time");
  if (period.until <= period.since) return refused("the period must end after it begins");
  let series;
  try {
    series = await seriesToDraw(site, period, now);
  } catch (error) {
    if (!error.faults?.length) throw error;
    return refused(error.faults[0].message);
  }
  const isLive = (period.until > now || !query.since) && period.until - period.since <= LONGEST_REFRESHED_MS;
  const refreshMs = (isLive || series.warnings.some(({ code }) => code === "saving_pending")) && REFRESH_MS;
  const standing = [silence(site, now, clock), overrideNotices(site)];
  if (!series.points.length) return { content: [picker, standing, nothingThen(site, clock)], refreshMs };
  const chart = timeline(site, series.period, series, clock);
  const [above, below] = showsThePresent(site, period, now) ? await thePresent(site) : [];
  const past = [unbalances(site, series, clock), outages(site, series, clock), warnings(series.warnings), !series.points[0].planned && totals(site, series, clock)];
  const month = clock.date(Math.min(period.until - 1, Math.max(now, period.since))).slice(0, 7);
  const content = [picker, standing, above, past, series.notice, chart.element, below, reportForm(site, month)];
  return { content, draw: chart.draw, refreshMs };
}

/** The last few days in brief, or nothing if they hold no decision. */
export async function recentDays(site, now) {
  const clock = clockOf(site);
  const period = periodOf({}, site, clock, now);
  const series = await seriesToDraw(site, period, now);
  if (!series.points.length) return {};
  const chart = timeline(site, series.period, series, clock);
  const heading = h("h2", {}, h("a", { href: toSite(site.name) }, `${site.name}: ${clock.dayText(period.since)} to ${clock.dayText(series.period.until - 1)}`));
  return { content: [heading, unbalances(site, series, clock), series.notice, chart.element], draw: chart.draw };
}

/** What goes above the chart, and what below. */
const thePresent = (site) =>
  get(`decisions/${site.activity.last_decision.id}/explanation`).then(
    (explanation) => [[troubles(explanation.troubles), comingDay(explanation)], outlook(explanation)],
    (error) => [failure(error)],
  );

function silence(site, now, clock) {
  const last = site.activity?.last_decision;
  const [start, end] = [last?.valid_from, last?.valid_until].map(Date.parse);
  if (last && isPremature(last, now)) return notice("warn", `The last call is stamped ${clock.text(start)}, which is in the future. Check the clock of the EMS.`);
  return last && hasLapsed(last, now) && notice("warn", `The site is silent: its last decision ran out ${age(end, now)}, on ${clock.text(end)}.`);
}

function showsThePresent(site, { since, until }, now) {
  const last = site.activity?.last_decision;
  return last && !hasLapsed(last, now) && !isPremature(last, now) && until > now && since < now + DAY && until - since <= LONGEST_WITH_PLAN_MS;
}

/** The past and the plan. A period of the last few days grows to hold a day of the plan; one that was chosen cuts it. */
async function seriesToDraw(site, period, now) {
  const [series, future] = await Promise.all([
    get(`sites/${site.name}/series`, { since: iso(period.since), until: iso(period.until) }),
    showsThePresent(site, period, now) ? ahead(site) : { points: [], windows: [] },
    loadPlotly(),
  ]);
  const lastShown = period.days && future.points.findLast((point) => point.start_ms < now + DAY);
  const [since, until] = [period.since, Math.max(period.until, lastShown?.end_ms ?? 0)];
  const decidedUntil = series.points.at(-1)?.end_ms ?? since;
  const planned = future.points
    .map((point) => ({ ...point, start_ms: Math.max(point.start_ms, decidedUntil), end_ms: Math.min(point.end_ms, until) }))
    .filter((point) => point.start_ms < point.end_ms);
  return {
    ...series,
    period: { since, until },
    points: [...series.points, ...planned],
    windows: future.windows.filter((each) => each.since < until && each.until > since),
    notice: future.error && notice("warn", `The plan cannot be shown. ${future.error.message}`),
  };
}

/** With none asked for, the last few days: up to today, or to the last decision if they would miss it. Null if unreadable. */
function periodOf(query, site, clock, now) {
  if (query.since || query.until) {
    const [since, until] = [query.since ?? "", query.until ?? ""].map(clock.parse);
    return Number.isNaN(since + until) ? null : { since, until };
  }
  const [asked] = PRESETS.find(([days]) => days === Number(query.days)) ?? [];
  const recent = { ...daysUpTo(now, asked ?? USUAL_DAYS, clock), days: asked ?? USUAL_DAYS };
  const last = Date.parse(site.activity?.last_decision?.valid_from);
  return !asked && (last < recent.since || last >= recent.until) ? daysUpTo(last, USUAL_DAYS, clock) : recent;
}

function periodPicker(site, period, clock) {
  const preset = ([days, label]) =>
    h("a", { href: toSite(site.name, { days }), "aria-current": days === period.days && "true" }, label);
  const dateInput = (name, instant) =>
    h("input", { name, type: "date", required: true, min: "1900-01-01", max: "9998-12-31", value: clock.date(instant) });
  const [first, last] = [dateInput("first", period.since), dateInput("last", period.until - 1)];
  const submit = () => {
    const [since, until] = [first.value, addDays(last.value, 1)].map(clock.midnight);
    dropDraft();
    location.hash = toPeriod(site.name, { since, until });
  };
  return h(
    "div",
    { class: "period" },
    h("nav", { class: "presets", "aria-label": "Period" }, PRESETS.map(preset)),
    form({}, submit, field("From", first), field("To", last), h("button", { id: "show-period" }, "Show")),
  );
}

function nothingThen(site, clock) {
  const last = site.activity?.last_decision;
  if (!last) return empty("No decision yet", noDecisionYet(), h("a", { href: toWhatIf(site.name) }, "Try a what-if"));
  const link = h("a", { href: toSite(site.name) }, clock.text(Date.parse(last.valid_from)));
  return empty("No decision in this period", ["The last one was for ", link, "."]);
}

function outages(site, { outages: found }, clock) {
  const item = ({ since_ms: since, until_ms: until }) => h("li", {}, h("a", { href: toPeriod(site.name, { since, until }) }, clock.rangeText(since, until)));
  const heading = h("strong", {}, `The grid was down${found.length > 1 ? ` ${found.length} times` : ""} in this period`);
  return site.definition.grid && found.length > 0 && notice("warn", heading, h("ul", { "aria-label": "The latest outages" }, found.slice(-MOST_OUTAGES_LISTED).map(item)));
}

function unbalances(site, { total, unbalances: worst }, clock) {
  const item = ({ id, time_ms, unbalance_kw }) =>
    h("li", {}, h("a", { href: toDecision(site.name, id) }, `${unbalance(unbalance_kw)} on ${clock.text(time_ms)}`));
  const heading = h("strong", {}, `Unbalance in this period: ${unbalancedEnergy(total)}`);
  return worst.length > 0 && notice("bad", heading, h("ul", { "aria-label": "The worst incidents" }, worst.map(item)));
}
