// Keeps the page up to date while someone looks at it, and says so when it is not.

import { el, show } from "./dom.js";
import { exactClock } from "./format.js";
import { drawHistory, drawHistoryError } from "./history.js";
import { drawLive } from "./live.js";
import { drawTimeline, drawTimelineError } from "./timeline.js";
import { drawUsage, drawUsageError } from "./usage.js";

const liveEvery = 2000;
const staleAfter = 4 * liveEvery;
const retryAfter = 2 * liveEvery;

let now; // the latest answer of /api/now
let heard = 0; // when that came
let failure = "";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

class Unreachable extends Error {}

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(30000) }).catch((error) => {
    throw error.name === "TimeoutError" ? new Error("The watcher takes too long to answer.") : new Unreachable("The watcher does not answer.");
  });
  if (response.status === 401) throw new Error("The token is no longer valid. Reload the page to enter it.");
  if (!response.ok) throw new Error(`The server says: ${(await response.text()).slice(0, 200).trim() || response.status}.`);
  return response.json();
}

// The span of the history is in the page's address, where it outlasts a reload.
const buttons = [...document.querySelectorAll("#spans button")];
const span = () => buttons.find((button) => location.hash === `#${button.value}`)?.value ?? "day";

// The charts change slowly, and cost the watcher more than the rest.
const historyChart = {
  every: 15000, path: () => `api/history/${span()}`,
  draw: (answer) => drawHistory(answer, now?.hosts[0].cards ?? []), drawError: drawHistoryError,
};
const charts = [
  { every: 5000, path: () => "api/timeline", draw: (answer) => drawTimeline(answer, now.hosts[0].cards), drawError: drawTimelineError },
  historyChart,
  { every: 60000, path: () => "api/usage", draw: drawUsage, drawError: drawUsageError },
];

async function refreshChart(chart) {
  const path = chart.path();
  chart.due = Infinity;
  try {
    const answer = await get(path);
    if (path !== chart.path()) return;
    chart.draw(answer);
    [chart.drawn, chart.due] = [path, Date.now() + chart.every];
  } catch (error) {
    if (path !== chart.path()) return;
    // That the watcher is away is said once, of the whole page, which keeps what it shows.
    if (!(error instanceof Unreachable && chart.drawn === path)) chart.drawError(error.message);
    chart.due = Date.now() + retryAfter;
  }
}

const isLost = () => Boolean(failure) || Date.now() - heard > staleAfter;

// markFreshness also runs by the clock, for an answer that hangs is as bad as none.
function markFreshness() {
  const lost = isLost();
  const stale = lost || Boolean(now.hosts[0].stale);
  const pulse = document.getElementById("pulse");
  const word = stale ? "stale" : "live";
  if (pulse.textContent !== word) pulse.textContent = word;
  pulse.className = `badge ${stale ? "warn" : "good"}`;
  document.body.classList.toggle("lost", lost);
  if (lost) document.title = "stale · gpuwatch";
  const problems = lost ? [`${failure || "Waiting for the watcher."} ${now ? `This is how things stood at ${exactClock(heard)}.` : ""}`] : now.problems ?? [];
  show("problems", problems.map((problem) => el("p.alert", problem)));
}

async function refresh() {
  try {
    now = await get("api/now");
    const charted = Promise.all(charts.filter((chart) => isLost() || chart.due <= Date.now()).map(refreshChart));
    // After a break the page comes back as a whole, unless a chart is slow.
    if (heard && isLost()) await Promise.race([charted, sleep(liveEvery)]);
    drawLive(now);
    [heard, failure] = [Date.now(), ""];
  } catch (error) {
    failure = error.message;
  }
  markFreshness();
}

function markSpan() {
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === span());
}

for (const button of buttons) button.onclick = () => location.replace(`#${button.value}`);
window.onhashchange = () => {
  markSpan();
  refreshChart(historyChart);
};

markSpan();
await refresh();
setInterval(markFreshness, 1000);
for (;;) {
  await sleep(liveEvery);
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  await refresh();
}
