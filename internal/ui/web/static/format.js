// A reading that is unknown is null, and shows as a dash, never as 0.

export const figure = (value, unit) => (value == null ? "–" : Math.round(value) + unit);
export const gib = (mib) => (mib == null ? "–" : (mib / 1024).toFixed(mib < 102400 ? 1 : 0));
export const size = (mib) => (mib < 1024 ? figure(mib, " MiB") : gib(mib) + " GiB");
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export function duration(ms) {
  const minutes = Math.floor(ms / 60000);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.max(0, Math.floor(ms / 1000))}s`;
  if (hours < 1) return `${minutes}m`;
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

const formatter = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", options);
  return (time) => format.format(new Date(time));
};
export const clock = formatter({ hour: "2-digit", minute: "2-digit" });
export const exactClock = formatter({ timeStyle: "medium" });
export const weekday = formatter({ weekday: "short" });
export const date = formatter({ day: "numeric", month: "short" });

// moment names a time by as little as is clear when seen from now.
export function moment(time, now) {
  if (new Date(time).toDateString() === new Date(now).toDateString()) return clock(time);
  const days = Math.abs(new Date(time) - new Date(now)) / 86400000;
  return `${days < 6 ? weekday(time) : days < 180 ? date(time) : `${date(time)} ${new Date(time).getFullYear()}`} ${clock(time)}`;
}

// around words an estimate that has a likely time.
export function around({ early, likely, late }, now) {
  const at = (time) => moment(time, now);
  if (!late) return `around ${at(likely)} (from ${at(early)}, and maybe much later)`;
  return at(early) === at(late) ? `around ${at(likely)}` : `around ${at(likely)} (between ${at(early)} and ${at(late)})`;
}
