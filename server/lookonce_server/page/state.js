// All that the page knows. Anything may call update(), and every view is drawn from here.

export const NOTHING_FOUND = { result: null, replies: [], events: [] };

export const state = {
  // `kind` is connecting, open, down or locked. A locked server wants a key.
  link: { kind: "connecting" },
  models: [],
  // It changes when the server restarts or replaces a model.
  revision: "",
  // The server's cameras, and the newest picture of each, by name.
  cameras: [],
  snapshots: {},
  // This device's cameras.
  devices: [],
  settings: { model: "", confidence: 0.2, classes: [], grid: false, track: false, tiles: false, zones: {}, lines: {} },
  search: "",
  source: null,
  isPaused: false,
  // What is being opened, in words.
  opening: "",
  // The picture on the stage, what was found in it, and the latest replies' times and events.
  image: null,
  ...NOTHING_FOUND,
  skipped: 0,
  // Each stays until its own cause passes.
  sourceFault: "",
  answerFault: "",
  // A zone or a line that is being drawn: its `kind` and its `points`.
  draft: null,
};

const watchers = [];
let isDue = false;

export function update(changes) {
  Object.assign(state, changes);
  if (!isDue) queueMicrotask(notify);
  isDue = true;
}

export function configure(changes) {
  update({ settings: { ...state.settings, ...changes } });
}

// Calls `react` with the values that `select` lists, now and whenever one of them changes.
export function watch(select, react) {
  watchers.push({ select, react });
  update({});
}

export const chosenModel = ({ models, settings }) => models.find(({ name }) => name === settings.model);
export const hasRegions = ({ zones, lines }) => Object.keys(zones).length + Object.keys(lines).length > 0;

function notify() {
  isDue = false;
  for (const watcher of watchers) {
    const values = watcher.select(state);
    if (watcher.values?.every((value, index) => value === values[index])) continue;
    watcher.values = values;
    watcher.react(...values);
  }
}
