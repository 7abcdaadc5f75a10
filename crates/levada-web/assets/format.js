// Values as people read them.

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const short = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export function size(bytes) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

export function seconds(value) {
  const whole = Math.floor(value);
  if (value < 0.001) return `${Math.round(value * 1e6)} µs`;
  if (value < 1) return `${Math.round(value * 1e3)} ms`;
  if (value < 60) return `${value.toFixed(1)} s`;
  if (value < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  if (value < 172800) return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
  return `${Math.floor(whole / 86400)} d ${Math.floor(whole / 3600) % 24} h`;
}

export const time = (moment) => new Date(moment).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** `5 minutes ago`, `in 3 days`. */
export function relative(moment) {
  const ahead = (new Date(moment) - Date.now()) / 1000;
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => Math.abs(ahead) >= length) ?? [];
  if (!unit) return ahead > 2 ? "within a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.trunc(ahead / length), unit);
}

export const value = (given) => (typeof given === "string" ? given : JSON.stringify(given));

export const machine = (name) => name || "this machine";

/** Round steps that divide a length into about so many parts. */
export function ticks(from, to, parts) {
  const rough = (to - from) / parts;
  if (!(rough > 0)) return [from];
  const power = 10 ** Math.floor(Math.log10(rough));
  const clock = rough > 20 && [30, 60, 120, 300, 600, 1800, 3600, 7200, 21600].find((step) => step >= rough);
  const step = clock || [1, 2, 5, 10].map((times) => times * power).find((step) => step >= rough);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step);
}
