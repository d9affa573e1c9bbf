// A field of a form: what it holds, and what is wrong with it, shown beside it.

import { field, fill, h } from "./dom.js";
import { number } from "./format.js";

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)$/;
const LIKE_THOUSANDS = /^[-+]?[1-9]\d{0,2}[.,]\d{3}$/;

/** `read` gives the value to send, or undefined for none, and throws if the text is no such value. */
export function entry({ label, path, value, ...rules }, clock) {
  const { attributes, read } = (rules.time ? timeEntry : typeof value === "boolean" ? flagEntry : numberEntry)(value, rules, clock);
  const name = path.join(".");
  const message = h("small", { class: "fault", role: "alert", id: `fault-${encodeURIComponent(name)}`, hidden: true });
  const input = h("input", { ...attributes, name, "aria-describedby": message.id, oninput: () => mark() });
  function mark(fault) {
    input.ariaInvalid = Boolean(fault);
    fill(message, fault && `${label}: ${fault}`).hidden = !fault;
  }
  const isUnchanged = () => (input.type === "checkbox" ? input.checked === input.defaultChecked : input.value === input.defaultValue);
  return { path, input, mark, isUnchanged, read: () => read(input), element: [field(label, input), message] };
}

/** What the entries hold, by their paths, on top of other paths and values. Throws as the service does, with the `faults` by field. */
export function readAll(entries, beneath = []) {
  const [body, faults] = [{}, []];
  beneath.forEach(([path, value]) => put(body, path, value));
  for (const { path, read } of entries) {
    try {
      const value = read();
      if (value !== undefined) put(body, path, value);
    } catch ({ message }) {
      faults.push({ field: path.join("."), message });
    }
  }
  if (faults.length) throw Object.assign(new Error(), { faults });
  return body;
}

/** The maps have no prototype, as an asset may be called "constructor". */
function put(target, [key, ...rest], value) {
  if (rest.length) put((target[key] ??= Object.create(null)), rest, value);
  else target[key] = value;
}

const flagEntry = (value) => ({ attributes: { type: "checkbox", checked: value }, read: (input) => input.checked });

/** Text, because a number field drops a decimal comma without a word. */
function numberEntry(value, { scale = 1, min = -Infinity, max = Infinity, optional, placeholder }) {
  function read(input) {
    if (shown !== false && input.value === String(shown)) return value;
    const [typed, isPercent] = [input.value.trim().replace("−", "-"), scale === 100];
    const text = isPercent ? typed.replace(/ ?%$/, "") : typed;
    if (!text && optional) return undefined;
    if (!isPercent && LIKE_THOUSANDS.test(text)) throw new Error(`write ${text.replace(/[.,]/, "")} or ${unmistakable(text)}, whichever is meant`);
    if (!NUMBER.test(text)) throw new Error("enter a number, such as 12.5");
    const entered = Number(text.replace(",", "."));
    if (isPercent && text === typed && entered > 0 && entered < 1) throw new Error(`write ${number(100 * entered)} or ${text}%, whichever is meant`);
    if (entered < min) throw new Error(`enter at least ${number(min)}`);
    if (entered > max) throw new Error(`enter at most ${number(max)}`);
    return entered / scale;
  }
  const shown = typeof value === "number" && Number((scale * value).toFixed(5));
  // A phone's decimal keypad may have no minus sign.
  return { attributes: { type: "text", inputmode: min >= 0 && "decimal", autocomplete: "off", value: shown, placeholder }, read };
}

/** With any number of decimals but three. */
const unmistakable = (text) => (text.endsWith("0") ? String(Number(text.replace(",", "."))) : `${text.replace(",", ".")}0`);

/** Left as it is, it keeps its seconds, and its side of a change of the clocks. */
function timeEntry(instant, { optional }, clock) {
  const shown = instant !== undefined && clock.wall(instant);
  function read(input) {
    if (!input.value && optional) return undefined;
    if (!input.value) throw new Error("enter a date and a time");
    return new Date(input.value === shown ? instant : clock.instantOf(input.value)).toISOString();
  }
  return { attributes: { type: "datetime-local", max: "9998-12-31T00:00", value: shown }, read };
}
