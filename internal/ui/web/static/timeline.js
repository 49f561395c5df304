// Draws /api/timeline: a lane for each GPU, and then one for each booking.
// The words of a lane say all that its bars show.

import { roundTimes, ticks } from "./axis.js";
import { el, empty, share, show } from "./dom.js";
import { around, count, dotted, duration, moment } from "./format.js";

const day = 24 * 60 * 60000;

let timeline; // the latest answer, with the cards of its host
let days = 3;

const buttons = [...document.querySelectorAll("#days button")];
for (const button of buttons) {
  button.onclick = () => {
    days = Number(button.value);
    draw();
  };
}

export function drawTimeline(answer, cards) {
  timeline = { ...answer, cards, now: Date.parse(answer.time) };
  draw();
}

export function drawTimelineError(message) {
  timeline = null;
  show("timeline", empty(message));
}

function draw() {
  for (const button of buttons) button.setAttribute("aria-pressed", Number(button.value) === days);
  if (!timeline) return;
  const bookings = timeline.bookings.filter((booking) => placeOf(booking.start) < 1);
  const later = timeline.bookings.length - bookings.length;
  const lines = roundTimes(timeline.now, days * day).map(({ place }) => place);
  show("timeline",
    el(".lane.scale", ticks(timeline.now, days * day)),
    el(".gpus", timeline.cards.map((card) => lane(gpuLane(card, bookings), lines))),
    el(".bookings", bookings.map((booking) => lane(bookingLane(booking), lines))),
    el("p.caption",
      el("span", dotted(timeline.learning && "The watcher is still reading its history", later > 0 && count(later, "later booking"), "Choose a row to see more")),
      el("span.legend", el("i.key.held"), "in use", el("i.key.range"), "may end", el("i.key.likely"), "likely end", el("i.key.booked"), "booked")));
}

const placeOf = (time) => (Date.parse(time) - timeline.now) / (days * day);

// bar draws nothing outside the days that are shown. Without an end it runs to the edge.
function bar(kind, start, end) {
  const [from, to] = [Math.max(placeOf(start), 0), end ? Math.min(placeOf(end), 1) : 1];
  return from < 1 && to >= from && share(share(el(`i.bar.${kind}`), from, "from"), to - from);
}

const lane = ({ name, words, bars, more }, lines) =>
  el("details",
    el("summary.lane", el("span.words", el("b", name), " ", words), el("span.bars", lines.map((place) => share(el("i.line"), place)), bars)),
    el("p.more.faint", more));

function gpuLane(card, bookings) {
  const forecast = timeline.busy.find((row) => row.gpu === card.index);
  const own = bookings.filter((booking) => booking.gpus.includes(card.index));
  const next = own[0] && `${own[0].drain ? "drained" : "booked"} ${period(own[0])}`;
  const isKept = own[0] && placeOf(own[0].start) <= 0; // which explains a card that is neither free nor in use
  return {
    name: `GPU ${card.index}`,
    words: dotted(forecast ? holding(forecast) : !isKept && card.state, card.note, next),
    bars: [...(forecast || (card.state !== "free" && !isKept) ? forecastBars(forecast ?? {}) : []), ...own.flatMap(bookingBars)],
    more: forecast ? `Basis: ${forecast.basis}.` : "It has no run whose end could be foreseen.",
  };
}

function holding(forecast) {
  const end = forecast.likely ? `likely free ${around(forecast, timeline.now)}` : "cannot say when free";
  if (!forecast.since) return `in use; ${end}`;
  const who = forecast.others ? `${forecast.user} and ${count(forecast.others, "other")}` : forecast.user;
  return `${who}, ${forecast.since_unseen ? "at least " : ""}${duration(timeline.now - Date.parse(forecast.since))} so far; ${end}`;
}

function forecastBars({ early, likely, late }) {
  if (!likely) return [bar("unsure", timeline.time)];
  return [bar("held", timeline.time, early), bar("range", early, late), bar("likely", likely, likely)];
}

function bookingLane(booking) {
  const gpus = booking.gpus.length ? `GPU${booking.gpus.length > 1 ? "s" : ""} ${booking.gpus.join(", ")}` : `any ${count(booking.gpu_count, "GPU")}`;
  const users = booking.drain ? "Nobody may use them then." : `For ${[booking.user, ...booking.users].join(", ")}.`;
  const last = booking.repeats.at(-1);
  return {
    name: `${booking.drain ? "Drain" : "Booking"} ${booking.id}`,
    words: dotted(!booking.drain && booking.user, `${gpus} ${period(booking)}`, last && "weekly", booking.note),
    bars: bookingBars(booking),
    more: [users, last && `The last time is ${period(last)}.`, !booking.gpus.length && "Its GPUs are chosen when it begins."].filter(Boolean).join(" "),
  };
}

const bookingBars = (booking) => [booking, ...booking.repeats].map(({ start, end }) => bar(booking.drain ? "drained" : "booked", start, end));

function period({ start, end }) {
  if (placeOf(start) <= 0) return `until ${end ? moment(end, timeline.now) : "further notice"}`;
  return `from ${moment(start, timeline.now)} ${end ? `to ${moment(end, timeline.now)}` : "until further notice"}`;
}
