// A site's model versions: how each did on held-out days, how it learned, and which one decides.

import { get, post } from "./api.js";
import { clockOf } from "./clock.js";
import { badge, card, empty, failure, fill, h, notice, table } from "./dom.js";
import { count, kwh, money, number, percent, words } from "./format.js";
import { toModels } from "./links.js";
import { warnings } from "./messages.js";
import { axis, colour, loadPlotly, plot } from "./plot.js";

const REFRESH_MS = 10_000;
const LESS_THAN_ALL = {
  "first estimate": "The learned correction did not help on those days, so this version decides without it.",
  "day one": "What was learned did not help on those days, so this version decides as the day-one critic does.",
};

export async function modelsView({ fleet, site, query, reload }) {
  const listing = await get("models");
  // That call made the service look at the registry, so the site may have changed since it was read.
  site = (await get("sites", { site: site.name })).sites[0] ?? site;
  const [models, refused] = [listing.models, listing.refused].map((all) => all.filter((each) => each.site === site.name).reverse());
  const troubles = [warnings(site.warnings), refused.map(({ version, reason }) => notice("warn", `${version} cannot be used: ${reason}`))];
  if (!models.length) {
    return { content: [troubles, empty("No model yet", ["The day-one critic decides until ", h("code", {}, "gridhelm train"), " adds one."])], refreshMs: REFRESH_MS };
  }
  const asked = models.find(({ version }) => version === query.version);
  if (query.version && !asked) troubles.push(notice("warn", `This site has no usable version ${query.version}.`));
  const chosen = asked ?? models.find(({ active }) => active) ?? models[0];
  const [model] = await Promise.all([get(`models/${site.name}/${chosen.version}`), loadPlotly()]);
  const curves = Object.entries(model.curves).map(([name, values]) => curve(name, values));
  const content = [
    troubles,
    comparison(site, models, chosen),
    h(
      "section",
      { class: "card detail" },
      h("header", {}, h("h2", {}, model.version), standing(site, model) || activation(fleet.role, model, reload)),
      h("p", { class: "quiet" }, `Trained by the ${model.algorithm} algorithm, with seed ${model.seed}, on a history of ${count(model.data.rows, "step")}.`),
      validation(model),
    ),
    card("Training curves", curves.length ? h("div", { class: "curves" }, curves.map(({ element }) => element)) : h("p", {}, "This model recorded none.")),
  ];
  return { content, draw: () => Promise.all(curves.map(({ draw }) => draw())), refreshMs: REFRESH_MS };
}

/** The active version does not decide once it no longer fits the site file. */
const standing = (site, { version, active }) =>
  active && (version === site.model_version ? badge("good", "Active") : badge("warn", "Not deciding"));

const aboveBound = ({ cost }, bound, currency) =>
  money(cost - bound.cost, currency) + (bound.cost > 0 ? ` (${percent(cost / bound.cost - 1)})` : "");

function comparison(site, models, chosen) {
  const [clock, { currency }] = [clockOf(site), site.definition];
  const row = (each) => {
    const { days, model, myopic, bound } = each.validation;
    const link = h("a", { href: toModels(site.name, each.version), "aria-current": each === chosen && "true" }, each.version);
    const trained = clock.text(Date.parse(each.created_at));
    const [own, rule] = [model, myopic].map((score) => aboveBound(score, bound, currency));
    return [[link, " ", standing(site, each)], each.algorithm, trained, number(days), money(model.cost, currency), own, rule, kwh(model.unbalance_kwh)];
  };
  const headings = ["Version", "Algorithm", "Trained", "Held-out days", "Cost", "Above the bound", "Myopic rule, above it", "Unbalance"];
  // The bound depends on the days and the site file alone, so it tells whether those were the same.
  const alike = models.every(({ validation }) => validation.bound.cost === chosen.validation.bound.cost);
  const caveat = "These versions were not all tried on the same days and site file. Compare each with its own myopic rule, not their costs.";
  return h("section", { class: "card versions" }, h("h2", {}, "Versions"), table(headings, models.map(row)), !alike && h("p", { class: "quiet help" }, caveat));
}

function validation({ validation: { days, model, myopic, bound, day_one: dayOne, kept }, trained_for: { currency } }) {
  const row = (label, score) => [label, money(score.cost, currency), aboveBound(score, bound, currency), kwh(score.unbalance_kwh)];
  return [
    h("h3", {}, `On ${count(days, "held-out day")}`),
    table(
      ["Policy", "Cost", "Above the bound", "Unbalance"],
      [
        row("This model", model),
        dayOne && row("Day-one critic", dayOne),
        row("Myopic rule", myopic),
        ["Perfect-foresight bound", money(bound.cost, currency), "–", "–"],
      ].filter(Boolean),
    ),
    h("p", { class: "quiet help" }, "The myopic rule looks one step ahead only. The bound knows the future, so no policy can cost less."),
    kept in LESS_THAN_ALL && notice("plain", LESS_THAN_ALL[kept]),
    model.cost > myopic.cost && notice("warn", "On those days this model cost more than the myopic rule."),
  ];
}

function activation(role, { site, version }, reload) {
  if (role !== "admin") return h("p", { class: "quiet" }, "Activating needs an admin key.");
  const outcome = h("div");
  const activate = async () => {
    if (!confirm(`Let ${version} decide for ${site}, from the next request on?`)) return;
    await post(`models/${site}/${version}/activate`).then(() => reload(), (error) => fill(outcome, failure(error)));
  };
  return [h("button", { type: "button", class: "primary", onclick: activate }, "Activate"), outcome];
}

function curve(name, values) {
  const [first, last] = [values[0], values.at(-1)].map((value) => value?.toPrecision(3));
  const chart = h("div", { class: "plot", role: "img", "aria-label": `${count(values.length, "value")}, from ${first} to ${last}` });
  const trace = () => ({ x0: 1, y: values, mode: values.length > 30 ? "lines" : "lines+markers", line: { color: colour("accent"), width: 1.6 }, hoverinfo: "x+y" });
  const layout = () => ({
    margin: { l: 48, r: 8, t: 8, b: 24 },
    xaxis: axis({ showgrid: false, zeroline: false, dtick: values.length < 8 ? 1 : undefined }),
    yaxis: axis({ nticks: 5 }),
    dragmode: false,
  });
  return { element: h("figure", {}, h("figcaption", {}, words(name)), chart), draw: () => plot(chart, [trace()], layout()) };
}
