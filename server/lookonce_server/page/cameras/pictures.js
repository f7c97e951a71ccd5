// Fetches the pictures that are on the screen. The server draws their boxes, so those are of the same frame.

import { address } from "../address.js";
import { asBitmap, isLinked, request, sleep } from "../server.js";
import { cameras, isFresh, state, statusOf, update } from "./state.js";

// One at a time, so that an open page costs the server little, and a slow link has room for the counts.
const PAUSE_MS = 120;
const PATIENCE_MS = 60_000;
const [CARD_PIXELS, STAGE_PIXELS] = [480, 1280];

export const pictureOf = (name) => state.pictures.get(name);
export const hasLivePicture = (camera) => ["live", "slow"].includes(statusOf(camera).kind) && isFresh(pictureOf(camera.name) ?? { at: 0 });

export async function keepPicturesFresh() {
  for (let turn = 0; ; await sleep(PAUSE_MS)) {
    const wanted = cameras().filter(({ name, up }) => up && (address.camera ? name === address.camera : state.inSight.has(name)));
    // A picture that fails grows old, and is then shown as such.
    if (wanted.length && isLinked() && !document.hidden) await fetchPicture(wanted[turn++ % wanted.length].name).catch(() => {});
  }
}

async function fetchPicture(name) {
  const size = address.camera ? Math.min(STAGE_PIXELS, Math.round(innerWidth * devicePixelRatio)) : CARD_PIXELS;
  const [path, at] = [`cameras/${encodeURIComponent(name)}/snapshot.jpg?size=${size}`, Date.now()];
  const image = await request(path, { read: asBitmap, signal: AbortSignal.timeout(PATIENCE_MS) });
  pictureOf(name)?.image.close();
  update({ pictures: new Map(state.pictures).set(name, { image, at }) });
}
