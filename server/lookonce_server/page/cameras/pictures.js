// Fetches the pictures that are on the screen. The server draws their boxes, so those are of the same frame.

import { address } from "../address.js";
import { asBitmap, isLinked, request, serverTime, sleep } from "../server.js";
import { cameras, isFresh, state, statusOf, update } from "./state.js";

// One at a time, so that an open page costs the server little, and a slow link has room for the counts.
const PAUSE_MS = 120;
// A camera has no new picture until its next look.
const pauseFor = ({ fps }) => Math.min(1000 / fps, 2000);
const PATIENCE_MS = 60_000;
const [CARD_PIXELS, STAGE_PIXELS] = [480, 1280];

export const pictureOf = (name) => state.pictures.get(name);
export const hasLivePicture = (camera) => ["live", "slow"].includes(statusOf(camera).kind) && isFresh(pictureOf(camera.name) ?? { at: 0 });

export async function keepPicturesFresh() {
  const dueByPath = new Map();
  const dueOf = (camera) => dueByPath.get(pathOf(camera)) ?? 0;
  for (; ; await sleep(PAUSE_MS)) {
    const wanted = cameras().filter(({ name, up }) => up && (address.camera ? name === address.camera : state.inSight.has(name)));
    const [next] = wanted.toSorted((a, b) => dueOf(a) - dueOf(b));
    if (!next || dueOf(next) > performance.now() || !isLinked() || document.hidden) continue;
    dueByPath.set(pathOf(next), performance.now() + pauseFor(next) - PAUSE_MS / 2);
    // A picture that fails grows old, and is then shown as such.
    await fetchPicture(next).catch(() => {});
  }
}

function pathOf({ name }) {
  const size = address.camera ? Math.min(STAGE_PIXELS, Math.round(innerWidth * devicePixelRatio)) : CARD_PIXELS;
  return `cameras/${encodeURIComponent(name)}/snapshot.jpg?size=${size}`;
}

async function fetchPicture(camera) {
  const [{ name }, at] = [camera, serverTime()];
  const image = await request(pathOf(camera), { read: asBitmap, signal: AbortSignal.timeout(PATIENCE_MS) });
  pictureOf(name)?.image.close();
  update({ pictures: new Map(state.pictures).set(name, { image, at }) });
}
