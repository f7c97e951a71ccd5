// Keeps the state's copy of the server's cameras, and of their pictures, up to date.

import { PATIENCE_MS, request, sleep } from "./server.js";
import { state, update } from "./state.js";

const LIVE_MS = 200;
const WITHOUT_CAMERAS_MS = 2000;
const CARD_PIXELS = 480;
const STAGE_PIXELS = 1280;
// With many cameras they take turns, so that an open page costs the server little.
const CARDS_AT_ONCE = 3;

export async function keepWatching() {
  for (let turn = 0; ; turn++) {
    const isLinked = state.link.kind === "open";
    if (isLinked && !document.hidden) await refresh(turn).catch((fault) => markUnknown(fault.message));
    else if (!isLinked) markUnknown("the server does not answer");
    await sleep(isLinked && !state.cameras.length ? WITHOUT_CAMERAS_MS : LIVE_MS);
  }
}

async function refresh(turn) {
  const groups = Math.ceil(state.cameras.length / CARDS_AT_ONCE);
  const due = state.cameras.filter(({ name, up }, index) => up && (isOnStage(name) || index % groups === turn % groups));
  const [{ cameras }, ...taken] = await Promise.all([
    ask("cameras").then((response) => response.json()),
    ...due.map(({ name }) => snapshotOf(name).catch(() => null)),
  ]);
  const snapshots = {};
  for (const camera of cameras.filter(({ up }) => up)) {
    const fresh = taken[due.findIndex(({ name }) => name === camera.name)];
    snapshots[camera.name] = fresh === undefined ? state.snapshots[camera.name] : fresh && { ...fresh, camera };
  }
  if (cameras.length || state.cameras.length) update({ cameras, snapshots });
}

async function snapshotOf(name) {
  const size = isOnStage(name) ? STAGE_PIXELS : CARD_PIXELS;
  const file = await (await ask(`cameras/${encodeURIComponent(name)}/snapshot.jpg?boxes=false&size=${size}`)).blob();
  return { file, image: await createImageBitmap(file) };
}

function markUnknown(detail) {
  if (!state.cameras.some((camera) => camera.detail !== detail)) return;
  const unknown = { up: false, detail, zones: {}, lines: {} };
  update({ cameras: state.cameras.map((camera) => ({ ...camera, ...unknown })), snapshots: {} });
}

const ask = (path) => request(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
const isOnStage = (name) => name === state.source?.cameraName;
