// A store holds what a part of the page knows. Views watch it, and change it when the user acts.

const watchers = [];
let isDue = false;

export function createStore(state) {
  return {
    state,
    update(changes) {
      Object.assign(state, changes);
      notifySoon();
    },
    watch: (select, react) => watch(() => select(state), react),
  };
}

// Calls `react` with the values that `select` lists, now and whenever one of them changes. They may be of any store.
export function watch(select, react) {
  watchers.push({ select, react });
  notifySoon();
}

function notifySoon() {
  if (!isDue) queueMicrotask(notify);
  isDue = true;
}

function notify() {
  isDue = false;
  for (const watcher of watchers) {
    const values = watcher.select();
    if (watcher.values?.every((value, index) => value === values[index])) continue;
    watcher.values = values;
    watcher.react(...values);
  }
}
