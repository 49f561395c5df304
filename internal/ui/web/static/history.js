// Draws /api/history. Time in which nothing was recorded stays blank.

import { ticks } from "./axis.js";
import { clamp, cursor, slider } from "./cursor.js";
import { el, empty, nothingYet, share, show, svg } from "./dom.js";
import { clock, exactClock, figure, gib, weekday } from "./format.js";

const minute = 60000;

let chart; // the latest answer, with times in milliseconds

const timeOf = (point) => chart.start + point * chart.step;

function pointOf(time) {
  const point = Math.floor((time - chart.start) / chart.step);
  return time != null && point >= 0 && point < chart.points ? point : null;
}

// A place in the history is a time, so that it stays when the chart moves on.
const shownTime = cursor("history", {
  at(x) {
    const box = document.querySelector(".plot").getBoundingClientRect();
    const point = Math.floor(((x - box.left) / box.width) * chart.points);
    return point >= 0 && point < chart.points ? timeOf(point) : null;
  },
  // The first key goes to the latest step. Up and down take ten steps at once.
  move: (time, dx, dy) => timeOf(clamp((pointOf(time) ?? chart.points + 10) + dx - 10 * dy, 0, chart.points - 1)),
  draw,
});

// drawHistory gives each GPU a strip. The top of its memory line is what the card has.
export function drawHistory(answer, cards) {
  const gpus = Object.entries(answer.gpus).map(([index, series]) => ({
    ...series, index, total: cards.find((card) => card.index === Number(index))?.memory_total ?? Math.max(1, ...series.memory),
  }));
  chart = { gpus, start: Date.parse(answer.start), step: answer.step_ns / 1e6, points: answer.points };
  draw();
}

export function drawHistoryError(message) {
  chart = null;
  show("history", empty(message));
}

// draw shows the figures of the step at the cursor, or else the means. Each has its
// time beside it, for a phone has room for only a few strips.
function draw() {
  if (!chart) return;
  if (!chart.gpus.length) return show("history", nothingYet());
  const point = pointOf(shownTime());
  const pick = (values) => (point == null ? mean(values) : values[point]);
  const figures = (gpu) => `${figure(pick(gpu.util), "%")} · ${gib(pick(gpu.memory))} GiB`;
  const when = point == null ? "mean" : `${weekday(timeOf(point))} ${(chart.step < minute ? exactClock : clock)(timeOf(point))}`;
  const board = el(point == null ? ".board" : ".board.pointed",
    chart.gpus.map((gpu) => el(".strip", el("b", `GPU ${gpu.index}`), plot(gpu, gpu.total), el("span.readout", el("span", figures(gpu)), el("time.faint", when)))),
    el(".axis", ticks(chart.start, chart.step * chart.points)));
  const spoken = [when, ...chart.gpus.map((gpu) => `GPU ${gpu.index}: ${figures(gpu)}`)].join("; ");
  show("history",
    slider(share(board, (point + 0.5) / chart.points), "Time in the history", point, chart.points, spoken),
    el("p.reading.faint", point == null ? "Choose a time to see its figures." : el("button.clear", "Show the means")));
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
