// Small helpers that the views share. Text always goes in as text, never as HTML.

export const byId = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Sets an element's text, and hides it if there is none.
export function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
}

export const row = (left, right) => element("li", {}, element("span", {}, left), element("span", {}, right));

export function countRows({ zones = {}, lines = {} }) {
  const inside = (counts) => Object.entries(counts).map(([label, count]) => `${count} ${label}`).join(", ");
  return [
    ...Object.entries(zones).map(([name, counts]) => row(name, inside(counts) || "empty")),
    ...Object.entries(lines).map(([name, counts]) => row(name, `${counts.in} in, ${counts.out} out`)),
  ];
}

export function eventRows(events) {
  return events.toReversed().map(({ time, type, label, track_id, zone, line, direction }) => {
    const words = [label && `${label} #${track_id}`, type.replace("_", " "), zone, line, direction];
    return row(words.filter(Boolean).join(" "), new Date(1000 * time).toLocaleTimeString());
  });
}
