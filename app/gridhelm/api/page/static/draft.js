// What the operator has entered in named fields. It is kept for the history's entry, so it outlasts a refresh and Back.
// It lies beside the key, in the tab's storage, so that it is forgotten with the key.

const content = (input) => (input.type === "checkbox" ? "checked" : "value");
const draft = () => JSON.parse(sessionStorage.getItem(history.state?.draft)) ?? {};

export function keepInDraft({ target: input }) {
  if (!input.name) return;
  if (!history.state?.draft) history.replaceState({ draft: `gridhelm-draft-${Math.random()}` }, "");
  sessionStorage.setItem(history.state.draft, JSON.stringify({ ...draft(), [input.name]: input[content(input)] }));
}

export function restoreDraft(view) {
  const entered = draft();
  for (const input of view.querySelectorAll("input[name], select[name]")) {
    if (Object.hasOwn(entered, input.name)) input[content(input)] = entered[input.name];
  }
}

export const dropDraft = () => sessionStorage.removeItem(history.state?.draft);
