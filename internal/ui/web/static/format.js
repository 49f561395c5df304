// A reading that is unknown is null, and shows as a dash, never as 0.

export const figure = (value, unit) => (value == null ? "–" : Math.round(value) + unit);
export const gib = (mib) => (mib == null ? "–" : (mib / 1024).toFixed(mib < 102400 ? 1 : 0));
export const size = (mib) => (mib < 1024 ? figure(mib, " MiB") : gib(mib) + " GiB");
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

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
