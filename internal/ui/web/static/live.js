// Draws /api/now: cards, queue, rules and events.

import { el, empty, share, show } from "./dom.js";
import { around, clock, count, dotted, duration, exactClock, figure, gib, size, weekday } from "./format.js";

const tones = {
  free: "good", busy: "accent", leased: "violet", unavailable: "bad", stale: "warn",
  running: "good", queued: "accent", paused: "warn", lost: "bad",
  firing: "accent", pending: "warn", gave_up: "bad",
};
const badge = (state) => el(`span.badge.${tones[state] ?? "plain"}`, state.replace("_", " "));

export function drawLive(now) {
  const time = {
    since: (then) => then && duration(Date.parse(now.time) - Date.parse(then)),
    until: (then) => then && duration(Date.parse(then) - Date.parse(now.time)),
    start: (estimate) => Date.parse(estimate?.likely) > Date.parse(now.time) && `likely to start ${around(estimate, now.time)}`,
  };
  const cards = now.hosts.flatMap((host) => host.cards);
  const inState = (state) => cards.filter((card) => card.state === state).length;
  const instances = cards.flatMap((card) => card.instances ?? []);
  const free = dotted(`${inState("free")} of ${count(cards.length, "GPU")} free`,
    instances.length && `${instances.filter((instance) => instance.state === "free").length} of ${count(instances.length, "MIG instance")} free`);
  document.title = `${free} · ${now.hosts[0].name}`;
  show("summary", el("b", free), el("span", dotted(inState("stale") && `${inState("stale")} stale`, `${now.running} running`, `${now.waiting} waiting`)));
  for (const label of document.querySelectorAll(".own")) label.textContent = now.hosts.length > 1 ? now.hosts[0].name : "";

  show("hosts", now.hosts.map((host) => hostSection(host, time)));
  show("queue", now.queue.rows?.map((row) => queueRow(row, time)) ?? empty("Nothing waits or runs."),
    now.queue.more > 0 && empty(`and ${count(now.queue.more, "more job")}`));
  show("rules", now.rules?.map(ruleRow) ?? empty("There are no rules."));
  show("events", now.events?.map((event) => eventRow(event, now.time)) ?? empty("Nothing has happened in the last week."));
}

function hostSection(host, time) {
  const facts = dotted(`CPU ${figure(host.cpu, "%")}`, `RAM ${figure(host.ram, "%")}`, !host.simulated && host.driver && `driver ${host.driver}`);
  return el(host.stale ? "section.host.stale" : "section.host",
    el(".heading",
      el("h2", host.name),
      host.simulated && el("span.badge.violet", "simulated GPUs"),
      host.stale && badge("stale"),
      el("span.faint", host.stale ?? facts)),
    el(".cards", host.cards.map((card) => cardBox(card, time))));
}

function cardBox(card, time) {
  const maxHolders = 6;
  const holders = card.holders ?? [];
  const others = holders.slice(maxHolders);
  const vacancy = { free: "Nobody is on it.", busy: "In use, by no process that can be seen." }[card.state] ?? "Who is on it is not known.";
  return el(`article.card.${card.state}`,
    el(".heading", el("h3", `GPU ${card.index}`), badge(card.state)),
    el(".model.faint", el("span", card.name), el("span", dotted(card.temp != null && figure(card.temp, " °C"), card.power != null && figure(card.power, " W")))),
    !card.instances && meter("util", "Utilization", figure(card.util, "%"), card.util / 100),
    memoryMeter(card),
    el(".holders",
      el("div",
        card.note && el("p.note", card.note),
        holders.slice(0, maxHolders).map((holder) => holderRow(holder, time)),
        card.instances?.map((instance) => instanceBox(card, instance, time)),
        !holders.length && !card.note && !card.instances && el("p.faint", vacancy)),
      others.length > 0 && el("details",
        el("summary.faint", `${others.length} more, of ${[...new Set(others.map((holder) => holder.user))].join(", ")}`),
        others.map((holder) => holderRow(holder, time)))));
}

const instanceBox = (card, instance, time) =>
  el(".instance",
    el(".heading", el("b", `${card.index}.${instance.index}`), el("span.faint", `MIG ${instance.name}`), badge(instance.state)),
    memoryMeter(instance),
    instance.holders?.map((holder) => holderRow(holder, time)));

const memoryMeter = ({ memory_used: used, memory_total: total }) =>
  meter("memory", "Memory", used == null ? "–" : `${gib(used)} / ${gib(total)} GiB`, used / total);

const meter = (kind, label, value, part) =>
  el(".meter", el("span.faint", label), el("b", value), el(".track", share(el(`.fill.${kind}`), part)));

function holderRow(holder, time) {
  const terms = dotted(holder.expires && `${time.until(holder.expires)} left`, holder.note);
  return el("p.holder",
    el("b", holder.user),
    el("span", dotted(holder.lease, holder.command), holder.processes > 1 && ` ×${holder.processes}`),
    holder.graphics && badge("graphics"),
    el("span.faint.size", dotted(holder.memory != null && size(holder.memory), time.since(holder.since))),
    terms && el("span.faint.terms", terms));
}

const queueRow = (row, time) =>
  el(".row.job",
    badge(row.state),
    el("span.what", el("span.faint", `${row.id} `), el("b", row.name), [...(row.notes ?? []), time.start(row.start)].map((note) => note && el("span.reason", note))),
    el("span.faint.aside", dotted(row.user, row.where, time.since(row.since))));

function ruleRow(rule) {
  const subjects = (word, n, gpus) => n > 0 && `${word} for ${gpus && rule.each === "gpu" ? `GPU ${gpus.join(", ")}` : n}`;
  const detail = dotted(
    subjects("firing", rule.firing, rule.firing_gpus), subjects("pending", rule.pending, rule.pending_gpus),
    rule.unanswered && `needs ${rule.unanswered.join(", ")}`);
  return el(".row.rule",
    el("span.what", el("b", rule.name), detail && el("span.faint", ` ${detail}`), rule.when && el("code", rule.when)),
    badge(rule.state));
}

function eventTone(type) {
  if (/\.(failed|lost|xid|timed_out|rejected)$/.test(type)) return "bad";
  if (/\.(gave_up|expiring|reaped|intruded)$/.test(type)) return "warn";
  if (/\.(succeeded|recovered)$/.test(type)) return "good";
  return /\.(fired|repeated|running)$/.test(type) ? "accent" : "plain";
}

function eventRow(event, now) {
  const today = new Date(event.time).toDateString() === new Date(now).toDateString();
  return el(".row.event",
    el("time.faint", today ? exactClock(event.time) : `${weekday(event.time)} ${clock(event.time)}`),
    el(`span.type.${eventTone(event.type)}`, event.type),
    el("span.what", event.message));
}
