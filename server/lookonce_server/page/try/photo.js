// Keeps a photo answered. It is uploaded again only for a setting that its last answer cannot be filtered by.

import { Fault, asBitmap, isLinked, request, server, sleep, withQuery } from "../server.js";
import { contains } from "../shapes/geometry.js";
import { RETRY_MS, timesOf } from "./detecting.js";
import { NOTHING_FOUND, hasGrid, state, update, watch } from "./state.js";

// The slider's lowest value, and the most boxes that /detect gives on request and by default.
const LOWEST_CONFIDENCE = 0.05;
const [ALL_BOXES, USUAL_BOXES] = [10_000, 300];
// An object at the picture's edge stands just inside it.
const INSET = 1e-4;

// Its own bytes are sent, and it is shown as the server reads it, in any format that that knows.
export class Photo {
  isStill = true;
  #stopped = new AbortController();
  #picture = null;
  #answers = new Map();

  // The bytes are copied, because a browser cannot read a file again once it is moved or changed.
  static async open(file) {
    const bytes = await file.arrayBuffer().catch(() => {
      throw new Error(`Cannot read ${file.name}. If it is a folder, open one of the photos or videos in it.`);
    });
    return Object.assign(new Photo(), { name: file.name, body: new Blob([bytes]) });
  }

  picture() {
    const { body, name } = this;
    this.#picture ??= request("picture", { method: "POST", body, signal: this.#stopped.signal, read: asBitmap }).catch((fault) => {
      this.#picture = null;
      throw new Fault(`Cannot open ${name}. ${fault.message}`, fault.status);
    });
    return this.#picture;
  }

  async answer(path, signal) {
    const [key, sent] = [`${server.revision} ${path}`, performance.now()];
    if (!this.#answers.has(key)) {
      const result = await request(path, { method: "POST", body: this.body, signal });
      this.#answers.set(key, { result, times: timesOf(result, sent) });
    }
    return this.#answers.get(key);
  }

  stop() {
    this.#stopped.abort();
  }
}

// Weak boxes take part in joining tiles. A YOLOv1 reports each class of a box, but another
// model only the best of those asked for. Filtering would not give /detect's answer in these cases.
function pathFor({ model, confidence, classes, tiles }) {
  const exact = tiles ? { tiles: "auto", confidence, classes } : { confidence: LOWEST_CONFIDENCE, max_detections: ALL_BOXES };
  return withQuery("detect", { model, grid: hasGrid(), classes: hasGrid() ? [] : classes, ...exact });
}

let asking = new AbortController();
let answer = null;

watch(
  ({ source, settings }) => [source?.isStill && isLinked() && source, pathFor(settings), server.revision],
  (photo, path) => {
    asking.abort();
    [asking, answer] = [new AbortController(), null];
    if (photo) keepAsking(photo, path, asking.signal);
  },
);

watch(({ settings }) => [settings, answer], (settings) => answer && update({ result: filtered(answer.result, settings) }));

async function keepAsking(photo, path, signal) {
  update({ work: state.image ? "Looking…" : `Opening ${photo.name}…`, ...NOTHING_FOUND });
  for (; !signal.aborted; await sleep(RETRY_MS)) {
    try {
      const image = await photo.picture();
      if (signal.aborted) return;
      update({ image, work: "Looking…" });
      const found = await photo.answer(path, signal);
      if (signal.aborted) return;
      answer = found;
      return update({ replies: [found.times], work: "", answerFault: "" });
    } catch (fault) {
      if (!signal.aborted) update({ answerFault: fault.message, work: "" });
      if (fault.status < 500) return;
    }
  }
}

function filtered(result, { confidence, classes, grid, zones }) {
  const isWanted = (found) => found.confidence >= confidence && (!classes.length || classes.includes(found.label));
  const detections = result.detections.filter(isWanted).slice(0, USUAL_BOXES);
  const inside = (share) => Math.min(Math.max(share, INSET), 1 - INSET);
  const placeOf = ({ x1, x2, y2 }) => [(x1 + x2) / 2 / result.image.width, y2 / result.image.height].map(inside);
  const countsIn = (corners) => {
    const byLabel = Object.groupBy(detections.filter(({ box }) => contains(corners, placeOf(box))), ({ label }) => label);
    return Object.fromEntries(Object.entries(byLabel).map(([label, found]) => [label, found.length]));
  };
  const counts = Object.entries(zones).map(([name, corners]) => [name, countsIn(corners)]);
  return { ...result, detections, grid: grid ? result.grid : null, zones: Object.fromEntries(counts) };
}
