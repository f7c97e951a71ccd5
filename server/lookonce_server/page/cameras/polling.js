// Keeps a copy of what one of the server's routes says.

import { isLinked, request, serverTime, sleep } from "../server.js";
import { createStore, watch } from "../store.js";

const PATIENCE_MS = 60_000;

// `select` lists what is asked about, and nothing is asked while any of it is missing. `plan` makes the
// `path` of those values, and the `pause` between requests. The copy's `value` stays through a `fault`,
// with the time `at` which it was true. It goes when something else is asked about.
export function poll(select, plan) {
  const { state: copy, update } = createStore({ value: null, at: 0, fault: "", refresh });
  let asked = [];
  let asking = new AbortController();

  // Asks now. An earlier request is cancelled, so that an old answer never replaces a newer one.
  async function refresh() {
    asking.abort();
    const { signal } = (asking = new AbortController());
    // The link has a notice of its own.
    if (!isLinked()) return update({ fault: "" });
    if (!asked.every(Boolean)) return;
    const [{ path, pause }, at] = [plan(...asked), serverTime()];
    if (!document.hidden) {
      const answer = request(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
      const news = await answer.then((value) => ({ value, at, fault: "" }), ({ message }) => ({ fault: message }));
      if (!signal.aborted) update(news);
    }
    sleep(pause).then(() => signal.aborted || refresh());
  }

  watch(select, (...values) => {
    asked = values;
    update({ value: null, fault: "" });
    refresh();
  });
  watch(() => [isLinked(), document.hidden], refresh);
  return copy;
}
