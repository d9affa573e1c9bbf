// Shows the view that the address names, and keeps it fresh.
// A view takes { fleet, site, query, reload } and gives { content, draw, refreshMs }; only `content` is required.

import { forgetKey, get, hasKey } from "./api.js";
import { clockOf } from "./clock.js";
import { decisionView } from "./decision.js";
import { empty, failure, fill, h } from "./dom.js";
import { keepInDraft, restoreDraft } from "./draft.js";
import { keyView } from "./key.js";
import { currentAddress, toDecision, toModels, toOverrides, toSite, toWhatIf } from "./links.js";
import { modelsView } from "./models.js";
import { overridesView } from "./overrides.js";
import { clearPlots } from "./plot.js";
import { siteView } from "./site.js";
import { refusedCard, sitesView } from "./sites.js";
import { whatIfView } from "./what-if.js";

const RETRY_MS = 5000;
const SLOW_MS = 4000;
const LONGEST_PAUSE_MS = 60_000;
const TABS = new Map([
  ["", { title: "Timeline", link: toSite, view: siteView }],
  ["decision", { title: "Decision", link: toDecision, view: decisionView }],
  ["what-if", { title: "What if", link: toWhatIf, view: whatIfView }],
  ["overrides", { title: "Overrides", link: toOverrides, view: overridesView }],
  ["models", { title: "Models", link: toModels, view: modelsView }],
]);

const main = document.querySelector("main");
const [demo, stale, forget] = ["demo", "stale", "forget-key"].map((id) => document.getElementById(id));
let visits = 0;
let timer;
let redraw;
let showsError = false;

/** What an earlier visit still waits for is never shown. */
function newVisit() {
  clearTimeout(timer);
  forget.hidden = !hasKey();
  return ++visits;
}

async function show({ refreshing = false } = {}) {
  const visit = newVisit();
  main.ariaBusy = !refreshing;
  if (refreshing && stale.hidden) timer = setTimeout(() => markStale("The service is slow to answer."), SLOW_MS);
  try {
    const view = await build(currentAddress()).finally(() => visit === visits && clearTimeout(timer));
    if (visit !== visits) return;
    present(view, refreshing);
    await view.draw?.();
    if (view.refreshMs && visit === visits) refreshIn(view.refreshMs);
  } catch (error) {
    if (visit === visits) fail(error, refreshing);
  }
  if (visit === visits) main.ariaBusy = false;
}

async function build({ site: name, view, query }) {
  const fleet = await get("sites", name && { site: name });
  demo.hidden = !fleet.demo;
  if (!name) return { title: "Sites", ...(await sitesView({ fleet })) };
  const refused = fleet.refused.find((each) => each.name === name);
  if (refused) return { title: name, content: [h("h1", {}, "Not served"), refusedCard(refused), h("p", {}, allSites())] };
  const site = fleet.sites.find((each) => each.name === name);
  const tab = TABS.get(view);
  if (!site || !tab) {
    const why = "The address is wrong, the site is no longer served, or your key is not for it.";
    return { title: "Not found", content: [h("h1", {}, "Not found"), empty("There is nothing here", why, allSites())] };
  }
  const shown = await tab.view({ fleet, site, query, reload: show }).catch((error) => {
    if (![404, 409].includes(error.status)) throw error;
    return { content: failure(error) };
  });
  return { ...shown, title: `${name}: ${tab.title}`, content: [siteHeader(site, tab), shown.content] };
}

const allSites = () => h("a", { href: "#/" }, "All sites");

function siteHeader(site, current) {
  const { name } = site;
  const link = (tab) => h("a", { href: tab.link(name), "aria-current": tab === current && "page" }, tab.title);
  return h(
    "div",
    { class: "site-header" },
    h("div", {}, h("h1", {}, name), h("p", { class: "quiet" }, allSites(), ` · Times in ${clockOf(site).timeZone}`)),
    h("nav", { class: "tabs", "aria-label": "Views of the site" }, [...TABS.values()].map(link)),
  );
}

/** The focus stays on the same control if the new view has it too, and else moves to the heading. */
function present({ title, content, draw, isError = false }, refreshing) {
  const identity = (element) => element.id || element.name || element.getAttribute("href");
  const focused = main.contains(document.activeElement) && identity(document.activeElement);
  const unfolded = refreshing ? [...main.querySelectorAll("details[open]")].map(({ id }) => id) : [];
  clearPlots();
  restoreDraft(fill(main, content));
  main.querySelectorAll("details").forEach((fold) => (fold.open = unfolded.includes(fold.id)));
  [redraw, showsError] = [draw, isError];
  document.title = `${title} · gridhelm`;
  stale.hidden = true;
  const same = focused && [...main.querySelectorAll("[id], [name], [href]")].find((each) => identity(each) === focused);
  const heading = main.querySelector("h1");
  heading.tabIndex = -1;
  (main.querySelector("[autofocus]") || same || (refreshing ? null : heading))?.focus({ preventScroll: refreshing });
}

function askForKey({ refused }) {
  forgetKey();
  newVisit();
  present({ title: "Key", ...keyView({ refused, reload: show }) }, false);
  main.ariaBusy = false;
}

function fail(error, refreshing) {
  if (refreshing && !showsError) {
    markStale(error.message);
  } else {
    const retry = h("button", { type: "button", class: "primary", onclick: () => show() }, "Try again");
    const content = [h("h1", {}, "This cannot be shown"), failure(error), h("p", { class: "row" }, retry, allSites())];
    present({ title: "Error", content, isError: true }, refreshing);
  }
  refreshIn(RETRY_MS);
}

function markStale(why) {
  fill(stale, `What you see is out of date. ${why}`).hidden = showsError;
}

/** Not while nobody looks, nor under someone's hands; but a cursor left in a field must not freeze the view. */
function refreshIn(delayMs, pausedMs = 0) {
  const paused = () => document.hidden || (pausedMs < LONGEST_PAUSE_MS && main.querySelector("input:focus, select:focus, .plot:active, .unconfirmed, .result[aria-busy=true]"));
  timer = setTimeout(() => (paused() ? refreshIn(1000, pausedMs + 1000) : show({ refreshing: true })), delayMs);
}

forget.addEventListener("click", () => askForKey({ refused: false }));
addEventListener("keyrefused", () => askForKey({ refused: hasKey() }));
main.addEventListener("input", keepInDraft);
// A chart holds the colours that it was drawn with.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw?.());
addEventListener("hashchange", () => show());
show();
