// Draws /api/history and /api/usage. Time in which nothing was recorded stays blank.

import { el, empty, share, show, svg, titled } from "./dom.js";
import { clock, date, figure, gib, weekday } from "./format.js";

const nothingYet = () => empty("Nothing has been recorded yet.");
const minute = 60000;

// drawHistory gives each GPU a strip. The top of its memory line is what the card has.
export function drawHistory(chart, cards) {
  const gpus = Object.entries(chart.gpus);
  const start = Date.parse(chart.start);
  const step = chart.step_ns / 1e6;
  const strips = gpus.map(([index, series]) => {
    const total = cards.find((card) => card.index === Number(index))?.memory_total ?? Math.max(1, ...series.memory);
    return el(".strip", el("b", `GPU ${index}`), plot(series, total), el("span.readout.faint"));
  });
  const when = el("span.readout.faint");
  const board = el(".board", strips, el(".axis", el("span"), el(".ticks", ticks(start, step * chart.points)), when));

  // The figures are those of one step under the pointer, or else the means.
  const read = (point) => {
    const pick = (values) => (point == null ? mean(values) : values[point]);
    gpus.forEach(([, series], i) => {
      strips[i].lastChild.textContent = `${figure(pick(series.util), "%")} · ${gib(pick(series.memory))} GiB`;
    });
    when.textContent = point == null ? "mean" : `${weekday(start + point * step)} ${clock(start + point * step)}`;
    board.classList.toggle("pointed", point != null);
    share(board, (point + 0.5) / chart.points);
  };
  board.onpointerdown = board.onpointermove = (event) => {
    const box = board.querySelector(".plot").getBoundingClientRect();
    const point = Math.floor(((event.clientX - box.left) / box.width) * chart.points);
    read(point >= 0 && point < chart.points ? point : null);
  };
  board.onpointerleave = () => read(null);
  read(null);
  show("history", gpus.length ? board : nothingYet());
}

function mean(values) {
  const known = values.filter((value) => value != null);
  return known.length ? known.reduce((a, b) => a + b) / known.length : null;
}

function plot(series, memoryTotal) {
  const line = (points) => `M${points.join("L")}`;
  const area = (points) => `${line(points)}V100H${points[0][0]}Z`;
  const known = (points) => `M${points[0][0]},0H${points.at(-1)[0]}V100H${points[0][0]}Z`;
  const path = (kind, shape, values, top) => svg(`path.${kind}`, { d: runs(values, top).map(shape).join("") });
  return el(".plot", svg("svg", { viewBox: `0 0 ${series.util.length} 100`, preserveAspectRatio: "none", "aria-hidden": true },
    path("known", known, series.util, 100),
    path("area", area, series.util, 100),
    path("util", line, series.util, 100),
    path("memory", line, series.memory, memoryTotal)));
}

// runs returns the points of each stretch of known values, from edge to edge of its steps.
function runs(values, top) {
  const all = [];
  values.forEach((value, i) => {
    if (value == null) return;
    const y = (100 - 100 * Math.min(value / top, 1)).toFixed(1);
    if (values[i - 1] == null) all.push([[i, y]]);
    all.at(-1).push([i + 0.5, y]);
    if (values[i + 1] == null) all.at(-1).push([i + 1, y]);
  });
  return all;
}

// ticks labels round times of the visitor's clock.
function ticks(start, length) {
  const day = 24 * 60;
  const every = [15, 4 * 60, day].find((minutes) => length / minute / minutes <= 7);
  const labels = [];
  for (let t = Math.ceil(start / (15 * minute)) * 15 * minute; t < start + length; t += 15 * minute) {
    const time = new Date(t);
    if ((time.getHours() * 60 + time.getMinutes()) % every === 0) {
      labels.push(share(every === day ? el("span.day", weekday(t)) : el("span", clock(t)), (t - start) / length));
    }
  }
  return labels;
}

export function drawUsage(usage) {
  if (!usage.from) {
    show("free", nothingYet());
    show("users", nothingYet());
    return;
  }
  show("free", freeMap(usage.free), el("p.caption",
    el("span", `Since ${date(usage.from)}, by the hour in ${usage.zone}`),
    el("span.legend", "none", [0, 0.25, 0.5, 0.75, 1].map((part) => share(el("i.cell"), part)), "all")));
  show("users", usage.users?.slice(0, 8).map((user) => userRow(user, usage.users[0].held)) ?? empty("Nobody has held a GPU."),
    el("p.caption", el("span", `GPU-hours since ${date(usage.from)}`), el("span.legend", el("i.key.util"), "working", el("i.key.idle"), "idle")));
}

function freeMap(free) {
  const days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
  const two = (hour) => String(hour).padStart(2, "0");
  const cell = (day, part, hour) => part == null
    ? titled(el("i.cell.unknown"), `${day} ${two(hour)}:00: nothing was recorded`)
    : titled(share(el("i.cell"), part), `${day} ${two(hour)}:00: ${figure(100 * part, "%")} of the GPUs were free`);
  return el(".map",
    days.flatMap((day, i) => [el("span", day), ...free[(i + 1) % 7].map((part, hour) => cell(day, part, hour))]),
    el("span"), [0, 6, 12, 18].map((hour) => el("span.hour", `${two(hour)}:00`)));
}

function userRow(user, most) {
  const hours = (n) => Number(n.toFixed(n < 10 ? 1 : 0));
  return el(".meter", el("b.cut", user.name), el("span.faint", `${hours(user.held)} h, ${hours(user.idle)} idle`),
    el(".track", share(el(".fill.util"), (user.held - user.idle) / most), share(el(".fill.idle"), user.idle / most)));
}
