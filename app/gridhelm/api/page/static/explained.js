// A decision in words, stored or not.

import { card, h, notice, swatch, table } from "./dom.js";
import { money, number } from "./format.js";
import { plainly, troubles, untold, warnings } from "./messages.js";
import { comingDay, outlook } from "./outlook.js";

const IN_THE_SUMMARY = ["unserved_load", "surplus", "reserve_miss"];

export function explained(title, answer, explanation, links = []) {
  const { summary, assets, worth, prices, currency } = explanation;
  const sentences = [...worth, prices].filter(Boolean).map((text) => h("p", {}, text));
  return h(
    "div",
    { class: "explained" },
    h(
      "section",
      { class: "card" },
      h("header", {}, h("h2", {}, title), h("p", { class: "row" }, links)),
      h("p", { class: answer.unbalance_kw ? "lead notice bad" : "lead" }, summary),
      troubles(explanation.troubles),
      explanation.overrides.map((words) => notice("told", words)),
      warnings(untold(answer.warnings, explanation.troubles).filter(({ code }) => !IN_THE_SUMMARY.includes(code))),
      h("ul", { class: "assets" }, assets.map(assetRow)),
    ),
    comingDay(explanation),
    outlook(explanation),
    h("div", { class: "money" }, sentences.length > 0 && card("What a kWh is worth", sentences), card("Cost of the step", costs(answer, explanation))),
  );
}

function assetRow(asset) {
  return h(
    "li",
    {},
    h("h3", {}, swatch(asset.kind), asset.name),
    h("div", {}, h("p", {}, asset.set_point), asset.binding.length > 0 && h("p", { class: "binding" }, plainly(asset.binding.join(" ")))),
    gauge(asset),
  );
}

/** Where the set-point lies in the range that this step allows. */
function gauge({ kind, draws, power_kw: fedKw, allowed_kw: allowed }) {
  // A load is spoken of by what it draws.
  const [powerKw, low, high] = draws ? [-fedKw, -allowed[1], -allowed[0]] : [fedKw, ...allowed];
  if (low === high) return null;
  const share = (powerKw - low) / (high - low);
  const mark = share > -1e-3 && h("span", { class: kind, style: `left: ${100 * share}%` });
  return h("div", { class: "gauge" }, h("div", {}, mark), h("small", {}, `Allowed: ${number(low)} to ${number(high)} kW`));
}

function costs(answer, { costs: parts, currency }) {
  const rows = Object.entries(parts).map(([label, cost]) => [label, money(cost, currency)]);
  return table(["Part", "Cost"], [...rows, ["Total", money(answer.cost, currency)].map((text) => h("strong", {}, text))]);
}
