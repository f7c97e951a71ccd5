// The rows of /counts, and their sums.

import { address } from "../address.js";
import { withQuery } from "../server.js";
import { inAndOut, percent } from "../words.js";
import { poll } from "./polling.js";
import { state } from "./state.js";
import { dateOf, timezone } from "./times.js";

// Of all cameras. Yesterday's sums go at midnight, even if no new ones come.
export const today = poll(
  () => [address.view === "cameras", timezone(), dateOf(state.now)],
  (_, tz, from) => ({ path: withQuery("counts", { from, tz, by: "day" }), pause: 2000 }),
);

export const sumOf = (rows) => ({ in: total(rows, "in"), out: total(rows, "out") });
const todaysRows = (camera, { kind, name }) => today.value?.rows.filter((row) => row.camera === camera && row.kind === kind && row.region === name) ?? [];

// Anything short of all, or above none, must not be rounded to it.
export const shareInWords = (share) => (share > 0 && share < 0.01 ? "under 1%" : percent(share < 0.999 ? Math.min(share, 0.99) : 1));

export function todayInWords(camera, shape) {
  const rows = todaysRows(camera, shape);
  const ways = sumOf(rows);
  return !rows.length ? "" : rows[0].watched || ways.in || ways.out ? inAndOut(ways) : "not watched";
}

// A shape that was drawn today has been watched for less time than the others.
export function watchedToday(camera, shapes) {
  const shares = shapes.flatMap((shape) => todaysRows(camera, shape)).map(({ watched }) => watched);
  const ends = new Set([Math.min(...shares), Math.max(...shares)].map(shareInWords));
  return shares.length ? `Today, ${[...ends].join(" to ")} watched` : "";
}

const total = (rows, way) => rows.reduce((sum, row) => sum + row[way], 0);
