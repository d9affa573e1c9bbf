// What a decision leaves standing, and what it looks ahead to.

import { card, h } from "./dom.js";

// A depot's jobs would push all else off the screen.
const MOST_SHOWN = 4;

export function outlook({ order, peaks, jobs, short_jobs: short, limits_ahead: limits }) {
  const topics = [["Standing order", order], ["Peak", peaks], ["Jobs", jobs, short], ["Announced limits", limits]];
  const cards = topics.filter(([, sentences]) => sentences.length).map((topic) => card(topic[0], listed(...topic)));
  return cards.length > 0 && h("div", { class: "outlook" }, cards);
}

export const comingDay = ({ coming_day: sentences }) =>
  sentences.length > 0 && h("section", { class: "card coming" }, h("h2", {}, "The coming day"), h("p", {}, sentences.join(" ")));

/** The first `urgent` ones are never folded away. */
function listed(title, sentences, urgent = 0) {
  const lines = sentences.map((text, position) => h("p", { class: position < urgent && "short" }, text));
  const shown = Math.max(MOST_SHOWN, urgent);
  if (lines.length <= shown + 1) return lines;
  const rest = h("details", { id: `more-${title.replace(" ", "-")}` }, h("summary", {}, `${lines.length - shown} more`), lines.slice(shown));
  return [lines.slice(0, shown), rest];
}
