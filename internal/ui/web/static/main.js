// Keeps the page up to date while someone looks at it, and says so when it is not.

import { el, empty, show } from "./dom.js";
import { exactClock } from "./format.js";
import { drawLive } from "./live.js";
import { drawHistory, drawUsage } from "./past.js";

const liveEvery = 2000;
const staleAfter = 4 * liveEvery;

let now; // the latest answer of /api/now
let heard = 0; // when that came
let failure = "";
let span = "day";

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(30000) }).catch(() => {
    throw new Error("The watcher does not answer.");
  });
  if (!response.ok) throw new Error(`The server says: ${(await response.text()).slice(0, 200).trim() || response.status}.`);
  return response.json();
}

// poll runs refresh at once, and then after each pause while the page is in sight.
async function poll(pause, refresh) {
  for (;;) {
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

// markFreshness also runs by the clock, for an answer that hangs is as bad as none.
function markFreshness() {
  const lost = Boolean(failure) || Date.now() - heard > staleAfter;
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

async function refreshLive() {
  try {
    now = await get("api/now");
    drawLive(now);
    [heard, failure] = [Date.now(), ""];
  } catch (error) {
    failure = error.message;
  }
  markFreshness();
}

async function refreshHistory() {
  const asked = span;
  try {
    const chart = await get(`api/history/${asked}`);
    if (asked === span) drawHistory(chart, now?.hosts[0].cards ?? []);
  } catch (error) {
    if (asked === span) show("history", empty(error.message));
  }
}

async function refreshUsage() {
  try {
    drawUsage(await get("api/usage"));
  } catch (error) {
    for (const id of ["free", "users"]) show(id, empty(error.message));
  }
}

const buttons = document.querySelectorAll("#spans button");
for (const button of buttons) {
  button.onclick = () => {
    span = button.value;
    for (const other of buttons) other.setAttribute("aria-pressed", other === button);
    refreshHistory();
  };
}

await refreshLive(); // the history is drawn to the scale of the cards
setInterval(markFreshness, 1000);
poll(liveEvery, refreshLive);
poll(15000, refreshHistory);
poll(60000, refreshUsage);
