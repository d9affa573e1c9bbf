// Telling a site what to do for a while. Nothing is set before its expected cost has been shown.

import { get, put, remove } from "./api.js";
import { MINUTE, clockOf, iso } from "./clock.js";
import { card, failure, field, fill, form, h, notice, reveal } from "./dom.js";
import { dropDraft } from "./draft.js";
import { entry, readAll } from "./entry.js";
import { toOverrides } from "./links.js";

const REFRESH_MS = 10_000;
const CAP = "cap-import";

export async function overridesView({ fleet, site, reload }) {
  const { choices } = await get(`sites/${site.name}/override-choices`);
  const maySet = fleet.role !== "read";
  const list = site.overrides.map((each) => standing(site, each, maySet, reload));
  const setting = choices.length > 0 && newOverride(site, choices, Date.parse(fleet.now), maySet, reload);
  const content = [card("Overrides", list.length ? list : h("p", {}, "None stands, so gridhelm decides freely.")), setting.element];
  return { content, draw: setting.showChoice, refreshMs: REFRESH_MS };
}

export const overrideNotices = (site) =>
  site.overrides.map(({ words }) => notice("told", words, " ", h("a", { href: toOverrides(site.name) }, "Change")));

const pathOf = (site, name) => `sites/${site.name}/overrides/${name}`;

function standing(site, { override: { name, set_by: role, set_at: time }, words }, maySet, reload) {
  const outcome = h("div", { hidden: true });
  const end = () => remove(pathOf(site, name)).then(() => reload(), (error) => (fill(outcome, failure(error)).hidden = false));
  const origin = h("small", {}, ` Set on ${clockOf(site).text(Date.parse(time))}, with the role ${role}.`);
  const button = maySet && h("button", { type: "button", id: `end-${name}`, "aria-label": `End ${name}`, onclick: end }, "End");
  return [h("div", { class: "notice told standing" }, h("p", {}, words, origin), button), outcome];
}

function newOverride(site, choices, now, maySet, reload) {
  const clock = clockOf(site);
  const what = h("select", { name: "what" }, choices.map(({ name, label }) => h("option", { value: name }, label)));
  const cap = entry({ label: "Import at most, kW", path: ["grid", "import_limit_kw"], min: 0 });
  const from = entry({ label: "From (empty is now)", path: ["from"], time: true, optional: true }, clock);
  const until = entry({ label: "Until", path: ["until"], time: true }, clock);
  const [note, capField] = [h("p", { class: "quiet help" }), h("div", {}, cap.element)];
  const result = h("div", { class: "result stack", tabindex: -1 });
  const chosen = () => choices.find(({ name }) => name === what.value) ?? choices[0];
  let edits = 0;

  /** An estimate must not be confirmed for what the form held before. */
  function showChoice() {
    edits++;
    fill(note, chosen().note);
    fill(result);
    capField.hidden = chosen().name !== CAP;
  }

  async function estimate() {
    showChoice();
    const [{ name, limits }, askedAt, entries] = [chosen(), edits, capField.hidden ? [from, until] : [cap, from, until]];
    result.ariaBusy = true;
    try {
      // An EMS may stamp a call with the start of its step.
      const asked = { from: iso(now - site.definition.step_minutes * MINUTE), ...limits, ...readAll(entries) };
      const tried = await put(`${pathOf(site, name)}?dry_run=true`, asked);
      if (askedAt === edits) reveal(fill(result, confirmation(name, asked, tried)));
    } catch (error) {
      const marked = entries.filter(({ input, mark }) => error.faults?.some((fault) => fault.field === input.name && (mark(fault.message), true)));
      if (marked.length) marked[0].input.focus();
      else reveal(fill(result, failure(error)));
    }
    result.ariaBusy = false;
  }

  function confirmation(name, asked, { words, cost }) {
    const set = () =>
      put(pathOf(site, name), asked).then(
        () => (dropDraft(), reload()),
        (error) => reveal(fill(result, failure(error))),
      );
    const replaces = site.overrides.some(({ override }) => override.name === name);
    return h(
      "section",
      { class: "card unconfirmed" },
      h("h2", {}, "Not set yet"),
      h("p", {}, words, replaces && " It replaces the one of that name."),
      notice(cost.unserved_kwh > 0.05 || cost.short_kwh > 0.05 ? "bad" : "warn", cost.words.join(" ")),
      maySet
        ? h("p", { class: "row" }, h("button", { type: "button", class: "primary", onclick: set }, "Confirm"), h("small", {}, "It holds from the site's next call."))
        : h("p", { class: "quiet" }, "Setting it needs a key with the role dispatch or admin."),
    );
  }

  const entering = form(
    { class: "card", novalidate: true, oninput: showChoice },
    estimate,
    h("h2", {}, "New override"),
    field("What", what),
    note,
    capField,
    from.element,
    until.element,
    h("button", { class: "primary" }, "Show the cost"),
  );
  return { element: h("div", { class: "what-if" }, entering, result), showChoice };
}
