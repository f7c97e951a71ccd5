// Opens a source, and keeps a video's frames answered under the current settings.

import { isLinked, server, sleep } from "../server.js";
import { NOTHING_FOUND, hasGrid, state, update, watch } from "./state.js";
import { Stream } from "./stream.js";

export const RETRY_MS = 1000;
const KEPT_REPLIES = 30;
const KEPT_EVENTS = 5;

const stream = new Stream();
let choices = 0;
let answering = Promise.resolve();

watch(({ isStalled }) => [isLinked() && !isStalled], (isLive) => isLive || update({ answerFault: "", ...NOTHING_FOUND }));

watch(
  ({ settings }) => [settings, isLinked(), server.revision],
  () => {
    if (!state.source || state.source.isStill) return;
    if (state.result) update({ work: "Updating…" });
    state.source.refresh();
  },
);

// `open` gives the source, and `what` names it while that takes time.
export async function switchTo(open, what) {
  // A phone cannot open one camera while another is running.
  stop();
  const choice = choices;
  update({ image: null, work: `Opening ${what}…` });
  try {
    const source = await open();
    if (choice !== choices) return source.stop();
    source.onFault = stop;
    update({ source });
    if (!source.isStill) answering = answering.then(() => answerAll(source));
  } catch (error) {
    if (choice === choices) stop(error.message);
  }
}

// The last picture stays, marked as stopped.
export function stop(sourceFault = "") {
  choices++;
  state.source?.stop();
  stream.close();
  update({ source: null, isPaused: false, isStalled: false, work: "", skipped: 0, sourceFault, answerFault: "", ...NOTHING_FOUND });
}

const isCurrent = (source) => source === state.source && isLinked() && !state.isStalled;

// Each frame is sent when the one before is answered, and is prepared in the meantime.
async function answerAll(source) {
  let answered = Promise.resolve();
  for (let frame; (frame = await source.next()); ) {
    await answered;
    if (isCurrent(source)) answered = answer(frame, source);
  }
  await answered;
}

async function answer({ image, encoding }, source) {
  try {
    const file = await encoding;
    const [{ settings }, sent] = [state, performance.now()];
    const result = await stream.detect(file, optionsOf(settings));
    if (!isCurrent(source)) return;
    update({
      image,
      result,
      replies: [...state.replies, timesOf(result, sent)].slice(-KEPT_REPLIES),
      events: [...state.events, ...(result.events ?? [])].slice(-KEPT_EVENTS),
      skipped: source.skipped,
      work: settings === state.settings ? "" : "Updating…",
      answerFault: "",
    });
  } catch (fault) {
    if (!isCurrent(source)) return;
    update({ answerFault: fault.message, work: "", ...NOTHING_FOUND });
    if (fault.status < 500) return;
    await sleep(RETRY_MS);
    source.refresh();
  }
}

function optionsOf({ classes, grid, tiles, ...others }) {
  return { ...others, classes: classes.length ? classes : null, grid: grid && hasGrid(), tiles: tiles ? "auto" : "" };
}

export const timesOf = (result, sent) => ({ at: performance.now(), roundTrip: performance.now() - sent, ...result.timing_ms });
