// Numbers, counts and events in words.

export const percent = (share) => `${Math.round(100 * share)}%`;
export const number = (count) => count.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const inAndOut = (ways) => `${number(ways.in)} in, ${number(ways.out)} out`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// `counts` are by label.
export const occupants = (counts) => Object.entries(counts).map(([label, count]) => `${count} ${label}`).join(", ") || "empty";

export function eventInWords({ type, label, track_id, rule, zone, line, direction, detail }) {
  if (type === "alert") return `${rule}: ${[label, zone && `in ${zone}`, line && `at ${line}`].filter(Boolean).join(" ")}`;
  const words = [label && `${label} #${track_id}`, type.replaceAll("_", " "), zone, line, direction && `(${direction})`];
  return [words.filter(Boolean).join(" "), detail].filter(Boolean).join(": ");
}
