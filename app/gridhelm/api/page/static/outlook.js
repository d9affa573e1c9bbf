// What a decision leaves standing, and what it looks ahead to.

import { card, h } from "./dom.js";

// A depot's jobs would push all else off the screen.
const MOST_SHOWN = 4;

export function outlook({ order, peaks, jobs, limits_ahead: limits }) {
  const topics = [["Standing order", order], ["Peak", peaks], ["Jobs", jobs], ["Announced limits", limits]];
  const cards = topics.filter(([, sentences]) => sentences.length).map(([title, sentences]) => card(title, listed(sentences)));
  return cards.length > 0 && h("div", { class: "outlook" }, cards);
}

function listed(sentences) {
  const lines = sentences.map((text) => h("p", {}, text));
  if (lines.length <= MOST_SHOWN + 1) return lines;
  return [lines.slice(0, MOST_SHOWN), h("details", {}, h("summary", {}, `${lines.length - MOST_SHOWN} more`), lines.slice(MOST_SHOWN))];
}
