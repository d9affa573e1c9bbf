// A site's wall clock, whatever the browser's time zone. Instants are Unix milliseconds.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

// A call that is this late is not yet a silence.
const GRACE_MS = 2 * MINUTE;

export const hasLapsed = (decision, now) => now > Date.parse(decision.valid_until) + GRACE_MS;
export const isPremature = (decision, now) => now < Date.parse(decision.valid_from) - GRACE_MS;

export const iso = (instant) => new Date(instant).toISOString();
export const addDays = (date, days) => iso(Date.parse(date) + days * DAY).slice(0, 10);

/** Whole local days, of which the last holds that instant. */
export const daysUpTo = (instant, days, clock) => ({
  since: clock.midnight(addDays(clock.date(instant), 1 - days)),
  until: clock.midnight(addDays(clock.date(instant), 1)),
});

export function age(instant, now) {
  const ahead = instant - now;
  if (Math.abs(ahead) < MINUTE) return "just now";
  const units = [[2 * DAY, DAY, "day"], [2 * HOUR, HOUR, "hour"], [0, MINUTE, "minute"]];
  const [, length, unit] = units.find(([least]) => Math.abs(ahead) >= least);
  return new Intl.RelativeTimeFormat("en").format(Math.trunc(ahead / length), unit);
}

/** The browser's list of zones may be older than the service's. */
function knownOrUtc(timeZone) {
  try {
    new Intl.DateTimeFormat("en-GB", { timeZone });
    return timeZone;
  } catch {
    return "UTC";
  }
}

export function clockOf({ definition }) {
  const timeZone = knownOrUtc(definition.timezone);
  const format = (options) => new Intl.DateTimeFormat("en-GB", { timeZone, ...options });
  const date = { day: "numeric", month: "short" };
  const time = { hour: "2-digit", minute: "2-digit" };
  const full = format({ ...date, ...time, year: "numeric" });
  const zoned = format({ ...date, ...time, year: "numeric", timeZoneName: "short" });
  const offsets = format({ timeZoneName: "longOffset" });

  function offset(instant) {
    const [, sign = "+", hours = 0, minutes = 0] = offsets.format(instant).match(/GMT(?:(.)(\d+):(\d+))?/);
    return (sign === "+" ? 1 : -1) * (hours * HOUR + minutes * MINUTE);
  }

  /** Of a time that comes twice, the first. One that the clocks skip moves on with them. */
  function instantOf(wall) {
    const asUtc = Date.parse(`${wall}Z`);
    const candidates = [asUtc - offset(asUtc - DAY), asUtc - offset(asUtc + DAY)];
    return candidates.find((each) => each + offset(each) === asUtc) ?? candidates[0];
  }

  /** A date, or a time without an offset, is on the site's clock. NaN if it is no time. */
  function parse(text) {
    const [, day, time = "T00:00"] = text.match(/^(\d{4}-\d\d-\d\d)(T[\d:.]+)?$/) ?? [];
    // In an address, a + turns into a space.
    if (!day) return /^\d{4}-.*T/.test(text) ? Date.parse(text.replace(" ", "+")) : NaN;
    return Number.isNaN(Date.parse(`${day}${time}Z`)) ? NaN : instantOf(day + time);
  }

  /** Across a change of the clocks, each end names its own zone. */
  const rangeText = (start, end) =>
    offset(start) === offset(end) ? zoned.formatRange(start, end) : `${zoned.format(start)} – ${zoned.format(end)}`;

  const wall = (instant) => iso(instant + offset(instant)).slice(0, 16);
  return {
    timeZone,
    wall,
    instantOf,
    parse,
    date: (instant) => wall(instant).slice(0, 10),
    midnight: (day) => instantOf(`${day}T00:00`),
    dayText: format(date).format,
    monthText: format({ month: "short", year: "numeric" }).format,
    text: full.format,
    rangeText,
  };
}
