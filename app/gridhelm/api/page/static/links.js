// The page's addresses. They follow the #, so each view can be bookmarked and the Back button works.

import { withQuery } from "./api.js";
import { iso } from "./clock.js";

export const toSite = (name, period) => withQuery(`#/sites/${name}`, period);
export const toPeriod = (name, { since, until }) => toSite(name, { since: iso(since), until: iso(until) });
export const toModels = (name, version) => withQuery(`#/sites/${name}/models`, version && { version });
export const toOverrides = (name) => `#/sites/${name}/overrides`;
export const toWhatIf = (name, from) => withQuery(`#/sites/${name}/what-if`, from && { from });
export const toDecision = (name, id) => withQuery(`#/sites/${name}/decision`, id && { id });
export const toDecisionAt = (name, before) => withQuery(`#/sites/${name}/decision`, { before });
export const toWorstDecision = (name, { since, until }) =>
  withQuery(`#/sites/${name}/decision`, { worst_since: iso(since), worst_until: iso(until) });

/** The view is empty for a site's timeline, and the site is undefined on the list of sites. */
export function currentAddress() {
  const [path, query] = location.hash.split("?");
  const [, , site, view = ""] = path.split("/");
  return { site, view, query: Object.fromEntries(new URLSearchParams(query)) };
}
