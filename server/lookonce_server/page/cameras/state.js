// All that the Cameras view knows.

import { address, noteCameras } from "../address.js";
import { isLinked, server, serverTime } from "../server.js";
import { Editor } from "../shapes/editor.js";
import { createStore } from "../store.js";
import { plural } from "../words.js";
import { poll } from "./polling.js";

// What the server said longer ago than this is not shown as live.
const STALE_MS = 10_000;

export const { state, update, watch } = createStore({
  now: 0,
  search: "",
  // The names of the cameras whose cards are on the screen.
  inSight: new Set(),
  // By name: each camera's newest `image`, and when it was asked for.
  pictures: new Map(),
});
const tick = () => update({ now: serverTime() });
setInterval(tick, 1000);
watch(() => [server.skew], tick);

export const editor = new Editor();
export const listing = poll(() => [], () => ({ path: "cameras", pause: address.view === "try" ? 5000 : 1000 }));

export const cameras = () => listing.value?.cameras ?? [];
export const openCamera = () => cameras().find(({ name }) => name === address.camera);
export const isListOpen = () => address.view === "cameras" && !address.camera;
export const isFresh = ({ at }) => isLinked() && state.now - at < STALE_MS;

// `kind` is live, slow, down, connecting or unknown.
export function statusOf({ up, slow, fps, detail }) {
  if (!isFresh(listing)) return { kind: "unknown", word: "No news", reason: "" };
  if (!up) return detail ? { kind: "down", word: "Down", reason: detail } : { kind: "connecting", word: "Connecting", reason: "" };
  if (slow) return { kind: "slow", word: "Slow", reason: `it gets only ${plural(fps, "look")} a second, so it may miss crossings` };
  return { kind: "live", word: "Live", reason: "" };
}

// It is also known if the server cannot say, so that some view opens and tells why.
watch(
  () => [Boolean(listing.value || listing.fault || server.link.fault), cameras().length > 0],
  (isKnown, hasCameras) => isKnown && noteCameras(hasCameras),
);
