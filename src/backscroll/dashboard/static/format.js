// Numbers and names as a person reads them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const whole = (number) => Math.round(number).toLocaleString("en");
export const short = (number) => compact.format(Math.round(number)).replace("K", "k");
export const percent = (share) => `${Math.round(share * 100) || 0}%`;
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const duration = (seconds) => (seconds < 1 ? `${whole(Math.max(1, seconds * 1000))} ms` : `${seconds.toFixed(1)} s`);
export const hitRate = (totals) => (totals.input_tokens ? percent(totals.cached_tokens / totals.input_tokens) : "–");

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, number)) / 3));
  const scaled = number / 1000 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Without a known price, a cost is told in plain input tokens.
export function money({ tokens, dollars }) {
  const size = Math.abs(dollars ?? tokens);
  const sign = (dollars ?? tokens) < 0 ? "−" : "";
  if (dollars == null) return `${sign}${short(size)} tokens`;
  const digits = size && size < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `${sign}$${size.toLocaleString("en", digits).replace(/\.\d$/, "$&0")}`;
}

export const savedShare = ({ saved_share: share }) => (share == null ? "–" : `${share <= -0.005 ? "−" : ""}${percent(Math.abs(share))}`);
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

export const day = (time) => new Date(time * 1000).toLocaleDateString("en", { dateStyle: "medium" });

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  if (seconds < 60) return "just now";
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)} h ago`;
  return day(time);
}

export const PARTS = { system: "System", tools: "Tools", charter: "Charter", digest: "Record", rounds: "Rounds" };
const TRIGGERS = {
  threshold: "Reached the trigger",
  model: "Model’s request",
  caller: "Caller’s request",
  overflow: "Overflow",
  idle: "Expired cache",
  refresh: "Refresh",
};
// A worker of a later version may store a trigger that has no name here.
export const trigger = (key) => TRIGGERS[key] ?? key;
export const ALERTS = {
  thrashing: "Thrashing",
  ceiling: "Running against the ceiling",
  cache_falling: "Falling cache hit rate",
  repeated_call: "Call repeated after eviction",
  blind_action: "Action on evicted content",
  many_tools: "Tools crowd the request",
  summaries_failing: "Failing summaries",
  count_drift: "Count drifts from the provider’s",
};
