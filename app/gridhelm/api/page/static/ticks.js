// Marks for a time axis on the site's clock. Plotly knows no time zones, so the axis itself is in Unix time.

import { DAY, HOUR, MINUTE, addDays } from "./clock.js";

const SPACINGS = [
  ...[1, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14].map((days) => days * DAY),
];
const MONTH = 31 * DAY;
const PIXELS_PER_TICK = 72;

export function timeTicks({ since, until }, clock, widthPx) {
  const least = ((until - since) * PIXELS_PER_TICK) / widthPx;
  const spacing = SPACINGS.find((each) => each >= least);
  const days = [];
  for (let day = clock.date(since); day <= clock.date(until); day = addDays(day, 1)) days.push(day);
  let marks;
  if (!spacing) {
    const firsts = days.filter((day) => day.endsWith("-01"));
    marks = everyNth(firsts, Math.ceil(least / MONTH)).map(clock.midnight);
  } else if (spacing >= DAY) {
    marks = everyNth(days, spacing / DAY).map(clock.midnight);
  } else {
    marks = days.flatMap((day) => timesOfDay(spacing).map((time) => clock.instantOf(`${day}T${time}`)));
  }
  const label = (instant) => {
    const time = clock.wall(instant).slice(11);
    if (!spacing) return clock.monthText(instant);
    return spacing >= DAY || time === "00:00" ? clock.dayText(instant) : time;
  };
  const tickvals = [...new Set(marks)].filter((instant) => instant >= since && instant < until);
  return { tickvals, ticktext: tickvals.map(label) };
}

const everyNth = (items, n) => items.filter((_, position) => position % n === 0);

const timesOfDay = (spacing) =>
  Array.from({ length: DAY / spacing }, (_, position) => new Date(position * spacing).toISOString().slice(11, 16));
