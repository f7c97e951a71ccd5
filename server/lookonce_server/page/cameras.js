// Keeps the state's copy of the server's cameras, and of their pictures, up to date.

import { request, sleep } from "./server.js";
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
    if (isLinked && !document.hidden) await refresh(turn).catch(() => {});
    else if (!isLinked && state.cameras.some(({ up }) => up)) markUnknown();
    await sleep(isLinked && !state.cameras.length ? WITHOUT_CAMERAS_MS : LIVE_MS);
  }
}

async function refresh(turn) {
  const groups = Math.ceil(state.cameras.length / CARDS_AT_ONCE);
  const due = state.cameras.filter(({ name, up }, index) => up && (isOnStage(name) || index % groups === turn % groups));
  const [{ cameras }, ...taken] = await Promise.all([
    request("cameras").then((response) => response.json()),
    ...due.map(({ name }) => snapshotOf(name).catch(() => null)),
  ]);
  const snapshots = {};
  for (const camera of cameras.filter(({ up }) => up)) {
    const fresh = taken[due.findIndex(({ name }) => name === camera.name)];
    snapshots[camera.name] = fresh ? { ...fresh, camera } : state.snapshots[camera.name];
  }
  if (cameras.length || state.cameras.length) update({ cameras, snapshots });
}

async function snapshotOf(name) {
  const size = isOnStage(name) ? STAGE_PIXELS : CARD_PIXELS;
  const file = await (await request(`cameras/${encodeURIComponent(name)}/snapshot.jpg?boxes=false&size=${size}`)).blob();
  return { file, image: await createImageBitmap(file) };
}

function markUnknown() {
  const unknown = { up: false, detail: "the server does not answer", zones: {}, lines: {} };
  update({ cameras: state.cameras.map((camera) => ({ ...camera, ...unknown })), snapshots: {} });
}

const isOnStage = (name) => name === state.source?.cameraName;
