// Building elements. A string always becomes a text node, so no name or message is ever read as markup.

/** `on…` attributes are listeners. Attributes and children that are null, undefined or false are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isGiven));
  return element;
}

const isGiven = (value) => value !== null && value !== undefined && value !== false;

export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), children);

export const empty = (title, ...children) =>
  h("section", { class: "card empty" }, h("h2", {}, title), children.map((each) => h("p", {}, each)));

export const noDecisionYet = () => ["Decisions appear once the site's EMS calls ", h("code", {}, "POST /dispatch"), "."];

export const notice = (tone, ...children) => h("div", { class: `notice ${tone}` }, children);

export const failure = (error) => h("div", { class: "notice bad", role: "alert" }, error.message);

export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

export const swatch = (kind) => h("span", { class: `swatch ${kind}`, "aria-hidden": "true" });

export const field = (label, input) => h("label", { class: "field" }, h("span", {}, label), input);

export const figure = (label, value, detail, tone = "") =>
  h("div", { class: `figure ${tone}` }, h("dt", {}, label), h("dd", {}, value, h("small", {}, detail)));

export const figures = (...each) => h("dl", { class: "figures" }, each);

/** The focus alone does not scroll to the top of what is partly in view. */
export function reveal(element) {
  element.focus({ preventScroll: true });
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) element.scrollIntoView();
}

/** Each row starts with its heading. */
export function table(headings, rows) {
  const cells = ([heading, ...rest]) => [h("th", { scope: "row" }, heading), rest.map((cell) => h("td", {}, cell))];
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells(row)))),
  );
}

export function form(attributes, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target);
  };
  return h("form", { ...attributes, onsubmit }, children);
}
