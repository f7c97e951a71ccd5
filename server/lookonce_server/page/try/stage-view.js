// The picture, its notices, and the buttons that choose a source.

import { address } from "../address.js";
import { byId, say } from "../dom.js";
import { keepPainted } from "../painting.js";
import { isLinked, server } from "../server.js";
import { stop, switchTo } from "./detecting.js";
import { UNPLUGGED, listDevices, openCamera, openFile } from "./sources.js";
import { editor, state, update, watch } from "./state.js";

const STALLED = "The camera has stopped giving pictures. If it does not come back, start it again.";

keepPainted(byId("canvas"), () => {
  const { shapes, selected, draft } = editor.state;
  return { image: state.image, result: state.result, classes: state.settings.classes, shapes, selected, draft };
});

watch(
  ({ image, result, work, isStalled }) => [Boolean(image), Boolean(result), isLinked() && !isStalled ? work : ""],
  (hasImage, isAnswered, work) => {
    const isStopped = hasImage && !isAnswered && !work;
    byId("welcome").hidden = hasImage || Boolean(work);
    byId("stage").classList.toggle("stopped", isStopped);
    byId("stage").ariaBusy = Boolean(work);
    say(byId("badge"), isStopped ? "Stopped" : work);
  },
);

watch(
  ({ sourceFault, isStalled, answerFault }) => [server.link.fault || sourceFault || (isStalled ? STALLED : answerFault)],
  (text) => say(byId("notice"), text),
);

const isCamera = (source) => source?.deviceId !== undefined;

watch(
  ({ source, devices, isPaused }) => [source, devices, isPaused],
  (source, devices, isPaused) => {
    say(byId("camera"), isCamera(source) ? "Stop camera" : "Start camera");
    say(byId("pause"), source?.element ? (isPaused ? "Resume" : "Pause") : "");
    const choices = devices.map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === source?.deviceId));
    byId("devices").replaceChildren(...(isCamera(source) ? [] : [new Option("Choose a camera", "")]), ...choices);
    byId("devices").hidden = devices.length < 2;
  },
);

// Nothing is filmed or sent while another view is open.
watch(
  ({ source }) => [address.view === "cameras" && source],
  (unseen) => (isCamera(unseen) ? stop() : unseen?.element && pause(true)),
);

function pause(isPaused) {
  isPaused ? state.source.element.pause() : state.source.element.play();
  update({ isPaused });
}

function takeFile([file]) {
  if (!file) return;
  if (address.view === "cameras") location.hash = "try";
  switchTo(() => openFile(file), file.name);
}

byId("camera").onclick = () => (isCamera(state.source) ? stop() : switchTo(openCamera, "the camera"));
byId("devices").onchange = ({ target: { value } }) => switchTo(() => openCamera(value), "the camera");
byId("open").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  takeFile(target.files);
  target.value = "";
};
byId("pause").onclick = () => pause(!state.isPaused);
navigator.mediaDevices?.addEventListener("devicechange", async () => {
  const before = state.devices.length;
  await listDevices();
  if (state.sourceFault === UNPLUGGED && state.devices.length > before) update({ sourceFault: "" });
});
addEventListener("paste", (event) => takeFile(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") takeFile(event.dataTransfer.files);
  });
}
