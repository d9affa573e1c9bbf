// A field of the what-if form: what it holds, and what is wrong with it, shown beside it.

import { field, fill, h } from "./dom.js";
import { number } from "./format.js";

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)$/;
const LIKE_THOUSANDS = /^[-+]?[1-9]\d{0,2},\d{3}$/;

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
  return { path, input, mark, read: () => read(input), element: [field(label, input), message] };
}

const flagEntry = (value) => ({ attributes: { type: "checkbox", checked: value }, read: (input) => input.checked });

/** Text, because a number field drops a decimal comma without a word. */
function numberEntry(value, { scale = 1, min = -Infinity, max = Infinity, optional, placeholder }) {
  function read(input) {
    const text = input.value.trim().replace("−", "-");
    if (!text && optional) return undefined;
    if (LIKE_THOUSANDS.test(text)) throw new Error(`write ${text.replace(",", "")} or ${text.replace(",", ".")}, whichever is meant`);
    if (!NUMBER.test(text)) throw new Error("enter a number, such as 12.5");
    const entered = Number(text.replace(",", "."));
    if (entered < min) throw new Error(`enter at least ${number(min)}`);
    if (entered > max) throw new Error(`enter at most ${number(max)}`);
    return entered / scale;
  }
  const shown = typeof value === "number" && Number((scale * value).toFixed(5));
  // A phone's decimal keypad may have no minus sign.
  return { attributes: { type: "text", inputmode: min >= 0 && "decimal", autocomplete: "off", value: shown, placeholder }, read };
}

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
