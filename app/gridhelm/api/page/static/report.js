// Saving a month's report. A plain link could not carry the key.

import { file } from "./api.js";
import { failure, field, fill, form, h } from "./dom.js";

export function reportForm(site, month) {
  const input = h("input", { name: "month", type: "month", required: true, pattern: String.raw`\d{4}-\d\d`, value: month });
  const outcome = h("div");
  async function save() {
    fill(outcome);
    try {
      const href = URL.createObjectURL(await file(`sites/${site.name}/report`, { month: input.value }));
      h("a", { href, download: `${site.name}-${input.value}.html` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      fill(outcome, failure(error));
    }
  }
  return h("div", { class: "period" }, form({}, save, field("Month", input), h("button", { id: "report" }, "Owner's report")), outcome);
}
