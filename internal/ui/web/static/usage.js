// Draws /api/usage: the map of free hours, and who held the GPUs.

import { clamp, cursor, slider } from "./cursor.js";
import { el, empty, nothingYet, share, show } from "./dom.js";
import { date, figure } from "./format.js";

const days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const hourLabel = (hour) => `${String(hour).padStart(2, "0")}:00`;

let usage;

// A place in the map is an hour of the week, from Monday 00:00 on.
const shownHour = cursor("free", {
  at(x, y) {
    const cells = document.querySelectorAll(".map .cell");
    const [first, last] = [cells[0], cells[cells.length - 1]].map((cell) => cell.getBoundingClientRect());
    const hour = Math.floor((24 * (x - first.left)) / (last.right - first.left));
    const day = Math.floor((7 * (y - first.top)) / (last.bottom - first.top));
    return hour >= 0 && hour < 24 && day >= 0 && day < 7 ? 24 * day + hour : null;
  },
  move: (place, dx, dy) => (place == null ? 0 : 24 * clamp(Math.floor(place / 24) + dy, 0, 6) + clamp((place % 24) + dx, 0, 23)),
  draw: drawMap,
});

export function drawUsage(answer) {
  usage = answer;
  if (!usage.from) {
    show("free", nothingYet());
    show("users", nothingYet());
    return;
  }
  drawMap();
  show("users", usage.users?.slice(0, 8).map((user) => userRow(user, usage.users[0].held)) ?? empty("Nobody has held a GPU."),
    el("p.caption", el("span", `GPU-hours since ${date(usage.from)}`), el("span.legend", el("i.key.util"), "working", el("i.key.idle"), "idle")));
}

export function drawUsageError(message) {
  usage = null;
  for (const id of ["free", "users"]) show(id, empty(message));
}

function drawMap() {
  if (!usage?.from) return;
  const free = days.flatMap((_, i) => usage.free[(i + 1) % 7]);
  const place = shownHour();
  const cells = free.map((part, i) => share(el(`i.cell${part == null ? ".unknown" : ""}${i === place ? ".shown" : ""}`), part));
  const map = el(".map",
    days.flatMap((day, i) => [el("span", day), ...cells.slice(24 * i, 24 * (i + 1))]),
    el("span"), [0, 6, 12, 18].map((hour) => el("span.hour", hourLabel(hour))));
  const figures = place == null ? "Choose an hour to see its figure." : hourFigure(place, free[place]);
  show("free",
    el(place == null ? "p.reading.faint" : "p.reading", figures),
    slider(map, "Free GPUs by weekday and hour", place, free.length, figures),
    el("p.caption",
      el("span", `Since ${date(usage.from)}, by the hour in ${usage.zone}`),
      el("span.legend", "none", [0, 0.25, 0.5, 0.75, 1].map((part) => share(el("i.cell"), part)), "all")));
}

const hourFigure = (place, part) =>
  `${days[Math.floor(place / 24)]} ${hourLabel(place % 24)}: ${part == null ? "nothing was recorded" : `${figure(100 * part, "%")} of the GPUs were free`}`;

function userRow(user, most) {
  const hours = (n) => Number(n.toFixed(n < 10 ? 1 : 0));
  return el(".meter", el("b", user.name), el("span.faint", `${hours(user.held)} h, ${hours(user.idle)} idle`),
    el(".track", share(el(".fill.util"), (user.held - user.idle) / most), share(el(".fill.idle"), user.idle / most)));
}
