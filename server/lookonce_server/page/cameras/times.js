// Times as the server's clocks show them, wherever the browser is.

import { serverTime } from "../server.js";
import { listing, watch } from "./state.js";

export const MILLISECONDS_IN = { minute: 60_000, hour: 3_600_000, day: 86_400_000 };

// A server can have a zone that the browser does not know, or one with no name. Then the browser's own is used.
let usable;
watch(
  () => [listing.value?.timezone],
  (timeZone) => {
    try {
      new Intl.DateTimeFormat("en", { timeZone });
      usable = timeZone;
    } catch {
      usable = new Intl.DateTimeFormat().resolvedOptions().timeZone;
    }
  },
);
export const timezone = () => usable;

// `time` is in milliseconds from 1970, or ISO 8601 with an offset.
const format = (time, parts, locale = "en-GB") => new Date(time).toLocaleString(locale, { timeZone: timezone(), ...parts });

export const clockOf = (time) => format(time, { timeStyle: "short" });
export const dayOf = (time) => format(time, { day: "numeric", month: "short" });
export const weekdayOf = (time) => `${format(time, { weekday: "short" })} ${dayOf(time)}`;

// With its day, unless that is today.
export const momentOf = (time) => `${dateOf(time) === dateOf(serverTime()) ? "" : `${dayOf(time)}, `}${format(time, { timeStyle: "medium" })}`;

// As 2027-01-31, which is how Swedish writes it.
export const dateOf = (time) => format(time, { dateStyle: "short" }, "sv");
export const daysAgo = (days) => new Date(Date.parse(dateOf(serverTime())) - days * MILLISECONDS_IN.day).toISOString().slice(0, 10);

// These take the `start` of a row of counts, such as 2027-10-31T02:00:00+01:00.
export const offsetOf = (start) => start.slice(19);
export const clocksChangeIn = (rows) => offsetOf(rows[0].start) !== offsetOf(rows.at(-1).start);
export const wallTimeOf = (start) => Date.parse(`${start.slice(0, 19)}Z`);
