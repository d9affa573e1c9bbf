// Asking for a key, once the service has refused a call without one.

import { keepKey } from "./api.js";
import { failure, field, form, h } from "./dom.js";

export function keyView({ refused, reload }) {
  const input = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    pattern: String.raw`\s*[!-~]+\s*`,
    title: "A key has no spaces or accented letters",
  });
  const submit = () => {
    keepKey(input.value.trim());
    reload();
  };
  const content = form(
    { class: "card key" },
    submit,
    h("h1", {}, "Enter your key"),
    h("p", { class: "quiet" }, "Whoever runs this service sets the keys. Yours is kept until you close this tab."),
    refused && failure(new Error("The service does not know that key.")),
    field("API key", input),
    h("button", { class: "primary" }, "Continue"),
  );
  return { content };
}
