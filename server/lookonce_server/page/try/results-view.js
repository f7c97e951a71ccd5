// The objects, the events and the speed.

import { byId, row } from "../dom.js";
import { colourOf } from "../painting.js";
import { eventInWords, percent, plural } from "../words.js";
import { chosenModel, state, watch } from "./state.js";

// Figures that changed with every frame could not be read.
const REFRESH_MS = 200;
const NONE = "–";

let isDue = false;
watch(
  ({ result, isPaused }) => [result, isPaused],
  (result) => {
    if (!result) return show();
    if (!isDue) setTimeout(show, REFRESH_MS);
    isDue = true;
  },
);

watch(() => [chosenModel()], (model) => (byId("device").textContent = model ? `${model.precision} on ${model.provider.replace("ExecutionProvider", "")}` : ""));

function show() {
  isDue = false;
  const { result, events } = state;
  byId("objects").replaceChildren(...(result?.detections ?? []).map(objectRow));
  byId("objects-count").textContent = result?.detections.length ? plural(result.detections.length, "object") : result ? "Nothing found" : "Objects";
  byId("events").replaceChildren(...events.toReversed().map((event) => row(eventInWords(event), new Date(1000 * event.time).toLocaleTimeString())));
  showSpeed(state);
}

function objectRow({ label, confidence, track_id }) {
  const made = row(track_id ? `${label} #${track_id}` : label, percent(confidence));
  made.style.borderColor = colourOf(label);
  return made;
}

function showSpeed({ replies, skipped, isPaused, source }) {
  // The last second's replies, or the last two if they come more slowly.
  const recent = replies.filter(({ at }, index) => at > replies.at(-1).at - 1000 || index === replies.length - 2);
  const mean = (name) => recent.reduce((sum, each) => sum + each[name], 0) / recent.length;
  const rate = recent.length > 1 && !isPaused ? (1000 * (recent.length - 1)) / (recent.at(-1).at - recent[0].at) : 0;
  byId("fps").textContent = rate ? rate.toFixed(rate < 10 ? 1 : 0) : NONE;
  byId("round-trip").textContent = recent.length ? Math.round(mean("roundTrip")) : NONE;
  byId("dropped").textContent = recent.length && !source.isStill ? skipped : NONE;
  for (const stage of byId("stages").children) {
    const milliseconds = mean(stage.querySelector("dt").textContent);
    stage.querySelector("meter").value = milliseconds / mean("total") || 0;
    stage.querySelector("span").textContent = recent.length ? `${milliseconds.toFixed(1)} ms` : NONE;
  }
}
