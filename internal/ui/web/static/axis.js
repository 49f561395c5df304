// The time axis of a chart, in the visitor's time zone.

import { el, share } from "./dom.js";
import { clock, weekday } from "./format.js";

const minute = 60000;
const day = 24 * 60;

// roundTimes returns at most about seven, each with its place from 0 to 1.
export function roundTimes(start, length) {
  const every = [15, 4 * 60, day].find((minutes) => length / minute / minutes <= 7);
  const times = [];
  for (let t = Math.ceil(start / (15 * minute)) * 15 * minute; t < start + length; t += 15 * minute) {
    const time = new Date(t);
    if ((time.getHours() * 60 + time.getMinutes()) % every === 0) times.push({ time, place: (t - start) / length, isDay: every === day });
  }
  return times;
}

export const ticks = (start, length) =>
  el(".ticks", roundTimes(start, length)
    .filter(({ place, isDay }) => !isDay || place < 0.9) // a day's label needs room to its right
    .map(({ time, place, isDay }) => share(isDay ? el("span.day", weekday(time)) : el("span", clock(time)), place)));
