// All that the Try view knows.

import { server } from "../server.js";
import { Editor } from "../shapes/editor.js";
import { createStore } from "../store.js";

export const NOTHING_FOUND = { result: null, replies: [], events: [] };

export const { state, update, watch } = createStore({
  // This device's cameras.
  devices: [],
  settings: { model: "", confidence: 0.2, classes: [], grid: false, track: false, tiles: false, zones: {}, lines: {} },
  search: "",
  source: null,
  isPaused: false,
  // Whether the camera is on, but gives no frames.
  isStalled: false,
  // What the user is waiting for, in words.
  work: "",
  // The picture on the stage, what was found in it, and the latest replies' times and events.
  image: null,
  ...NOTHING_FOUND,
  skipped: 0,
  // Each stays until its own cause passes.
  sourceFault: "",
  answerFault: "",
});

export const editor = new Editor();
export const chosenModel = () => server.models.find(({ name }) => name === state.settings.model);
export const hasGrid = () => chosenModel()?.head === "yolov1";

export function configure(changes) {
  update({ settings: { ...state.settings, ...changes } });
}

// The user's classes stay wherever the model has them.
export function chooseModel(name) {
  const model = server.models.find((each) => each.name === name) ?? server.models[0];
  configure({ model: model.name, classes: state.settings.classes.filter((label) => model.labels.includes(label)) });
}

watch(() => [server.models], (models) => models.length && chooseModel(state.settings.model));
