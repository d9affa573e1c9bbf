// A dry run: readings of the operator's choosing, solved and explained, and stored nowhere.

import { get, post } from "./api.js";
import { clockOf } from "./clock.js";
import { findDecision } from "./decision.js";
import { empty, failure, fill, form, h, notice, reveal } from "./dom.js";
import { entry, readAll } from "./entry.js";
import { explained } from "./explained.js";
import { toWhatIf } from "./links.js";
import { carriedOver, exampleReadings, fieldGroups, meterOfThen, unitsWithoutReading } from "./what-if-fields.js";

export async function whatIfView({ fleet, site, query }) {
  const base = query.from ? await findDecision(site, { id: query.from }) : site.activity?.last_decision;
  const clock = clockOf(site);
  const start = Date.parse(base?.valid_from ?? fleet.now);
  const sent = base?.request ?? (site.activity ? exampleReadings(site.definition) : {});
  const time = entry({ label: "Time", path: ["timestamp"], value: start, time: true }, clock);
  const groups = fieldGroups(site.definition, sent).map(([legend, specs]) => [legend, specs.map((spec) => entry(spec, clock))]);
  const entries = [time, ...groups.flatMap(([, members]) => members)];
  const carried = carriedOver(site.definition, sent);
  const keep = entry({ label: "Keep that request's forecast and limits", path: ["keep"], value: true });
  const result = h("div", { class: "result stack", tabindex: -1 }, empty("Nothing solved yet", "Change the readings, then choose Solve."));
  const outdated = notice("warn", "The readings have changed since this was solved.");
  const entered = () => JSON.stringify([...new FormData(readings)]);
  let solvedFor;

  /** Throws as the service does, with the `faults` by field. */
  function request() {
    const kept = [...(keep.read() ? carried : []), ...(time.isUnchanged() ? meterOfThen(site.definition, base) : [])];
    const body = readAll(entries, [[["site"], site.name], ...kept]);
    const faults = [];
    for (const [name, job] of Object.entries(body.flexible_loads ?? {})) {
      // A load that is owed nothing has no job, whatever else its fields hold.
      if (job.energy_kwh === undefined) delete body.flexible_loads[name];
      else if (job.energy_kwh > 0 && job.deadline <= body.timestamp) {
        faults.push({ field: `flexible_loads.${name}.deadline`, message: "it has passed by the time above; enter a later one, or no energy" });
      }
    }
    if (faults.length) throw Object.assign(new Error(), { faults });
    return body;
  }

  /** An answer must not pass for one to readings that have changed since. */
  function markIfOutdated() {
    outdated.hidden = solvedFor === entered();
  }

  function oninput() {
    markIfOutdated();
    // Coming back must find the same decision under what was typed, even if newer ones have come.
    history.replaceState(history.state, "", toWhatIf(site.name, base?.id));
  }

  async function stored() {
    const again = h("button", { type: "button", onclick: () => solve(afresh) }, "Decide afresh");
    const why = "Nothing was changed, so this is the stored decision. A new one would use today's site file, model and overrides.";
    return [h("div", { class: "notice plain standing" }, h("p", {}, why), again), explained("What gridhelm did", base, await get(`decisions/${base.id}/explanation`))];
  }

  async function afresh() {
    const asked = request();
    const answer = await post("dispatch?dry_run=true&plan=true", asked);
    return explained("What gridhelm would do", answer, await post("page/explanation", { request: { ...asked, forecast: null }, answer }));
  }

  async function solve(answered) {
    if (result.ariaBusy === "true") return;
    result.ariaBusy = true;
    [...entries, keep].forEach(({ mark }) => mark());
    try {
      const askedFor = entered();
      reveal(fill(result, outdated, await answered()));
      solvedFor = askedFor;
      markIfOutdated();
    } catch (error) {
      refuse(error);
    }
    result.ariaBusy = false;
  }

  function refuse(error) {
    const isCarried = (field) => carried.some(([path]) => field.startsWith(path.join(".")));
    const entryFor = ({ field }) => entries.find(({ input }) => input.name === field) ?? (isCarried(field) && keep);
    const faults = error.faults ?? [];
    if (!faults.length || !faults.every(entryFor)) return reveal(fill(result, failure(error)));
    faults.forEach((fault) => entryFor(fault).mark(fault.message.replace("Field required", "a value is needed")));
    fill(result, empty("Not solved", "Mend what is marked in the form, then choose Solve."));
    entryFor(faults[0]).input.focus();
  }

  const readings = form(
    { class: "card", novalidate: true, oninput },
    () => solve(base && [...entries, keep].every(({ isUnchanged }) => isUnchanged()) ? stored : afresh),
    origin(site, base, clock),
    time.element,
    groups.map(([legend, members]) => h("fieldset", {}, h("legend", {}, legend), members.map(({ element }) => element))),
    carried.length > 0 && keep.element,
    h("button", { class: "primary" }, "Solve"),
  );
  return { content: h("div", { class: "what-if" }, readings, result) };
}

/** Where the form's values come from, and why any are missing. */
function origin(site, base, clock) {
  const harmless = "Nothing is stored, learned from, or sent to the plant.";
  if (!base && !site.activity) return notice("warn", `The database does not answer, so the last decision's readings cannot be filled in. ${harmless}`);
  if (!base) return h("p", { class: "quiet" }, `The site has not called yet, so the values are only examples. ${harmless}`);
  const unread = unitsWithoutReading(site.definition, base.request);
  return [
    h("p", { class: "quiet" }, `Filled in from the decision of ${clock.text(Date.parse(base.valid_from))}. ${harmless}`),
    unread.length > 0 && notice("warn", `The site file has changed since, and that decision has no reading for ${unread.join(", ")}.`),
  ];
}
