// The open camera's alerts, with their pictures, and its other events. Both come in pages, newest first.

import { byId, copyOf, keepChildren, partsOf, row, say } from "../dom.js";
import { asBlob, request, sleep, withQuery } from "../server.js";
import { createStore } from "../store.js";
import { eventInWords } from "../words.js";
import { poll } from "./polling.js";
import { openCamera } from "./state.js";
import { momentOf } from "./times.js";

const PAUSE_MS = 2000;
const TROUBLES = ["camera_up", "camera_down", "camera_slow", "camera_recovered", "too_many_objects"];
const COUNTED = ["crossed", "entered", "exited"];
const TYPES = { alerts: ["alert"], usual: [...COUNTED, ...TROUBLES], counted: COUNTED, troubles: TROUBLES, all: [] };

const timeOf = (event) => momentOf(1000 * event.time);

addPages(byId("alerts"), "alerts", 4, newAlert);
const chooseEvents = addPages(byId("history"), "usual", 10, (event) => row(eventInWords(event), timeOf(event)));
byId("event-types").oninput = ({ target }) => chooseEvents(target.value);

// Returns a function that chooses other `TYPES`.
function addPages(section, types, limit, newRow) {
  section.append(copyOf("pages"));
  const { list, note, newer, older } = partsOf(section);
  // `trail` has the `before` of each page that led here.
  const { state, update, watch } = createStore({ types, trail: [] });
  watch(() => [openCamera()?.name, state.types], () => update({ trail: [] }));
  const page = poll(
    () => [openCamera()?.name, state.types, state.trail],
    (camera, types, trail) => ({ path: withQuery("events/history", { camera, type: TYPES[types], before: trail.at(-1), limit }), pause: PAUSE_MS }),
  );
  watch(
    () => [page.value, page.fault],
    (value, fault) => {
      const events = value?.events ?? [];
      // At midnight a time gets its day.
      keepChildren(list, events.map((event) => [event.id, timeOf(event)]), (index) => newRow(events[index]));
      say(note, fault || (events.length ? "" : value ? "None are stored." : "Loading…"));
      [newer.disabled, older.disabled] = [!state.trail.length, !value?.next];
      older.parentElement.hidden = newer.disabled && older.disabled;
    },
  );
  newer.onclick = () => update({ trail: state.trail.slice(0, -1) });
  older.onclick = () => update({ trail: [...state.trail, page.value.next] });
  return (types) => update({ types });
}

function newAlert(event) {
  const made = copyOf("alert");
  const { button, picture, missing, words, time } = partsOf(made);
  say(words, (picture.alt = eventInWords(event)));
  say(time, timeOf(event));
  button.onclick = () => {
    Object.assign(byId("enlarged"), { src: picture.src, alt: picture.alt });
    say(byId("enlarged-title"), `${picture.alt}, ${timeOf(event)}`);
    byId("picture-dialog").showModal();
  };
  if (event.picture) showPicture(event.picture, made);
  else say(missing, "No picture");
  return made;
}

// Through fetch, so that the key is in no address.
async function showPicture(path, alert) {
  const { button, picture, missing } = partsOf(alert);
  do {
    try {
      picture.src = await dataUrlOf(await request(path, { read: asBlob }));
      [picture.hidden, button.disabled] = [false, false];
      return say(missing, "");
    } catch ({ status }) {
      if (status === 404) return say(missing, "No longer kept");
    }
    await sleep(PAUSE_MS);
  } while (alert.isConnected);
}

// Unlike an object URL, it is freed with its element.
const dataUrlOf = (blob) => new Promise((resolve) => Object.assign(new FileReader(), { onload: ({ target }) => resolve(target.result) }).readAsDataURL(blob));
