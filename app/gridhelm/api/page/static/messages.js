// The service's warnings name the fields of a request, for whoever programs the EMS. Here they are for an operator.

import { notice } from "./dom.js";

const GRAVE = ["unserved_load", "surplus"];
const FIELDS = {
  load_kw: "the load",
  pv_kw: "PV",
  import_price: "the import price",
  export_price: "the export price",
  "grid.power_kw": "the grid meter",
  "grid.peak_kw.": "the peak so far for ",
  "grid.interval_kwh": "the meter interval's energy",
  power_kw: "power reading",
  minutes_in_state: "time on or off",
  temperature_c: "temperature",
  outdoor_c: "the outdoor temperature",
  soc_min: "least SOC",
  flexible_loads: "jobs",
  limits_ahead: "the announced limits",
  timestamp: "the call's time",
};
const FIELD = new RegExp(Object.keys(FIELDS).map((name) => String.raw`\b${name.replaceAll(".", String.raw`\.`)}\b`).join("|"), "g");

export function plainly(message) {
  const plain = message
    .replace(/\blimits_ahead\[\d+\](\.\w+)?/g, (_, end) => `${{ ".from": "the start of ", ".until": "the end of " }[end] ?? ""}an announced limit`)
    .replace(/\b(same|forecast's) (\w+)/g, (_, before, name) => `${before} ${FIELDS[name]?.replace(/^the (call's )?/, "") ?? name}`)
    .replace(FIELD, (name, at, text) => (text[at + name.length] === "." && name === "flexible_loads" ? name : FIELDS[name]))
    .replace(/^./, (first) => (first === message[0] ? first : first.toUpperCase()));
  return plain.replace(/\b(?:flexible_loads|heat_stores)\.(.+?)(?:\.(deadline|temperature|power reading|time on or off)\b|(?=: ))/g, (_, name, part) => (part ? `${name}'s ${part}` : name));
}

export const warnings = (notices) => notices.map(({ code, message }) => notice(GRAVE.includes(code) ? "bad" : "warn", plainly(message)));

export const troubles = (found) => found.map(({ message }) => notice("bad", plainly(message)));

/** Those of a decision's warnings that none of its troubles tells better. */
export const untold = (notices, found) => notices.filter(({ code }) => !found.some(({ covers }) => covers.includes(code)));
