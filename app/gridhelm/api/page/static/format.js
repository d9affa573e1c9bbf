// Numbers as an operator reads them, in the notation of the service's own messages.

const digits = (options) => new Intl.NumberFormat("en-US", { signDisplay: "negative", ...options }).format;
const whole = digits({ maximumFractionDigits: 0 });
const tenths = digits({ maximumFractionDigits: 1 });
const cents = digits({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const significant = digits({ maximumSignificantDigits: 3 });

/** What is small is never rounded to 0: that would hide an unbalance. */
export function number(value) {
  if (Math.abs(value) < 1) return significant(Math.round(value * 1e6) / 1e6);
  return Math.abs(value) < 1000 ? tenths(value) : whole(value);
}

const priced = (text, currency) => (currency ? `${text} ${currency}` : text);

export const kw = (value) => `${number(value)} kW`;
export const kwh = (value) => (value < 1e5 ? `${number(value)} kWh` : `${number(value / 1000)} MWh`);
export const percent = (fraction) => `${tenths(100 * fraction)}%`;
export const money = (value, currency) => priced(Math.abs(value) < 1e4 ? cents(value) : whole(value), currency);
export const priceUnit = (currency) => (currency ? `${currency}/kWh` : "per kWh");
export const price = (value, currency) => `${Math.abs(value) < 100 ? significant(value) : whole(value)} ${priceUnit(currency)}`;
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function duration(hours) {
  const [least, perHour, unit] = [[1, 1, "hour"], [1 / 60, 60, "minute"], [0, 3600, "second"]].find(([least]) => hours >= least);
  return count(least === 1 ? Math.round(10 * hours) / 10 : Math.round(hours * perHour), unit);
}

export const words = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

export const unbalance = (powerKw) => `${kw(Math.abs(powerKw))} ${powerKw > 0 ? "unserved" : "surplus"}`;

/** Of a period's totals; empty if there was none. */
export function unbalancedEnergy(total) {
  const parts = [[total.unserved_kwh, "unserved"], [total.surplus_kwh, "surplus"]];
  return parts.filter(([energy]) => energy > 0).map(([energy, kind]) => `${kwh(energy)} ${kind}`).join(", ");
}
