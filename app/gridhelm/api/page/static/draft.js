// What the operator has entered in named fields. It is kept with the history's entry, so it outlasts a refresh and Back.

const draft = () => history.state ?? {};
const content = (input) => (input.type === "checkbox" ? "checked" : "value");

export function keepInDraft({ target: input }) {
  if (input.name) history.replaceState({ ...draft(), [input.name]: input[content(input)] }, "");
}

export function restoreDraft(view) {
  for (const input of view.querySelectorAll("input[name]")) {
    if (Object.hasOwn(draft(), input.name)) input[content(input)] = draft()[input.name];
  }
}

export const dropDraft = () => history.replaceState(null, "");
