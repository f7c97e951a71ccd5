// Opens a source, and keeps what is on the stage answered under the current settings.

import { request, sleep } from "./server.js";
import { NOTHING_FOUND, chosenModel, hasRegions, state, update, watch } from "./state.js";
import { Stream } from "./stream.js";

const RETRY_MS = 1000;
const KEPT_REPLIES = 30;
const KEPT_EVENTS = 5;

const stream = new Stream();
let choices = 0;
let answering = Promise.resolve();

watch(({ settings, link, revision }) => [settings, link.kind, revision], () => state.source?.refresh());

// `open` gives the source, and `what` names it while that takes time.
export async function switchTo(open, what) {
  // A phone cannot open one camera while another is running.
  stop();
  const choice = choices;
  update({ image: null, opening: `Opening ${what}…` });
  try {
    const source = await open();
    if (choice !== choices) return source.stop();
    source.onFault = stop;
    update({ source });
    answering = answering.then(() => answerAll(source));
  } catch (error) {
    if (choice === choices) stop(error.message);
  }
}

// The last picture stays, marked as stopped.
export function stop(sourceFault = "") {
  choices++;
  state.source?.stop();
  stream.close();
  update({ source: null, isPaused: false, opening: "", skipped: 0, sourceFault, answerFault: "", ...NOTHING_FOUND });
}

// Each frame is sent when the one before is answered, and is prepared in the meantime.
async function answerAll(source) {
  let answered = Promise.resolve();
  for (let frame; (frame = await source.next()); ) {
    await answered;
    if (source === state.source && state.link.kind === "open") answered = answer(frame, source);
  }
  await answered;
}

async function answer(frame, source) {
  const isCurrent = () => source === state.source && state.link.kind === "open";
  try {
    const { image, file, known } = await frame.load();
    const sent = performance.now();
    const result = known && !hasRegions(state.settings) ? known : await detect(file, source);
    if (isCurrent()) show(image, result, source, performance.now() - sent);
  } catch (fault) {
    if (!isCurrent()) return;
    update({ answerFault: fault.message, opening: "", ...NOTHING_FOUND });
    if (fault.status < 500) return;
    await sleep(RETRY_MS);
    source.refresh();
  }
}

async function detect(file, { isStill }) {
  const { grid, tiles, track, zones, lines, ...plain } = state.settings;
  const options = { ...plain, grid: grid && chosenModel(state).head === "yolov1", tiles: tiles ? "auto" : "" };
  if (isStill && !hasRegions(state.settings)) {
    const pairs = Object.entries(options).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
    return (await request(`detect?${new URLSearchParams(pairs)}`, { method: "POST", body: file })).json();
  }
  const send = () => stream.detect(file, { ...options, track, zones, lines });
  if (!isStill) return send();
  // A zone counts an object from its second sighting.
  await send();
  return send().finally(() => stream.close());
}

function show(image, result, source, roundTrip) {
  const reply = result.timing_ms && { at: performance.now(), roundTrip, ...result.timing_ms };
  update({
    image,
    result,
    replies: reply ? [...(source.isStill ? [] : state.replies), reply].slice(-KEPT_REPLIES) : [],
    events: source.isStill ? [] : [...(reply ? state.events : []), ...(result.events ?? [])].slice(-KEPT_EVENTS),
    skipped: source.skipped,
    opening: "",
    answerFault: "",
  });
}
