// A dry run: readings of the operator's choosing, solved and explained, and stored nowhere.

import { post } from "./api.js";
import { clockOf } from "./clock.js";
import { findDecision } from "./decision.js";
import { empty, failure, fill, form, h, notice } from "./dom.js";
import { entry } from "./entry.js";
import { explained } from "./explained.js";
import { toWhatIf } from "./links.js";
import { carriedOver, fieldGroups } from "./what-if-fields.js";

export async function whatIfView({ fleet, site, query }) {
  const base = query.from ? await findDecision(site, { id: query.from }) : site.activity?.last_decision;
  const clock = clockOf(site);
  const start = Date.parse(base?.valid_from ?? fleet.now);
  const sent = { ...base?.request, grid: { ...base?.request.grid, ...base?.demand_meter } };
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
    const [body, faults] = [{ site: site.name }, []];
    if (keep.read()) carried.forEach(([path, value]) => put(body, path, value));
    for (const { path, read } of entries) {
      try {
        const value = read();
        if (value !== undefined) put(body, path, value);
      } catch ({ message }) {
        faults.push({ field: path.join("."), message });
      }
    }
    if (faults.length) throw Object.assign(new Error(), { faults });
    // A load that is owed nothing has no job, whatever else its fields hold.
    for (const [name, job] of Object.entries(body.flexible_loads ?? {})) {
      if (job.energy_kwh === undefined) delete body.flexible_loads[name];
    }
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

  async function solve() {
    if (result.ariaBusy === "true") return;
    result.ariaBusy = true;
    [...entries, keep].forEach(({ mark }) => mark());
    try {
      const [asked, askedFor] = [request(), entered()];
      const answer = await post("dispatch?dry_run=true", asked);
      const explanation = await post("page/explanation", { request: { ...asked, forecast: null }, answer });
      fill(result, outdated, explained("What gridhelm would do", answer, explanation)).focus();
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
    if (!faults.length || !faults.every(entryFor)) return fill(result, failure(error)).focus();
    faults.forEach((fault) => entryFor(fault).mark(fault.message.replace("Field required", "a value is needed")));
    fill(result, empty("Not solved", "Mend what is marked in the form, then choose Solve."));
    entryFor(faults[0]).input.focus();
  }

  const origin = base ? `Filled in from the decision of ${clock.text(start)}. ` : "";
  const readings = form(
    { class: "card", novalidate: true, oninput },
    solve,
    h("p", { class: "quiet" }, `${origin}Nothing is stored, learned from, or sent to the plant.`),
    time.element,
    groups.map(([legend, members]) => h("fieldset", {}, h("legend", {}, legend), members.map(({ element }) => element))),
    carried.length > 0 && keep.element,
    h("button", { class: "primary" }, "Solve"),
  );
  return { content: h("div", { class: "what-if" }, readings, result) };
}

/** The maps have no prototype, as an asset may be called "constructor". */
function put(target, [key, ...rest], value) {
  if (rest.length) put((target[key] ??= Object.create(null)), rest, value);
  else target[key] = value;
}
