// The picture, its notices, the buttons that choose a source, and the server's status.

import { stop, switchTo } from "./detecting.js";
import { byId, say } from "./dom.js";
import { paint } from "./painting.js";
import { offerKey } from "./server.js";
import { UNPLUGGED, listDevices, openCamera, openFile } from "./sources.js";
import { chosenModel, state, update, watch } from "./state.js";

const STATUSES = { connecting: "Connecting", down: "Reconnecting", locked: "Needs a key" };

function repaint() {
  const { image, result, settings, draft } = state;
  paint(byId("canvas"), { image, result, regions: result?.shapes ?? settings, classes: settings.classes, draft });
}
watch(({ image, result, settings, draft }) => [image, result, settings, draft], repaint);
new ResizeObserver(repaint).observe(byId("canvas"));

watch(
  ({ image, result, opening, link }) => [Boolean(image), Boolean(result), link.kind === "open" ? opening : ""],
  (hasImage, isAnswered, opening) => {
    byId("welcome").hidden = hasImage || Boolean(opening);
    byId("stage").classList.toggle("stopped", hasImage && !isAnswered);
    say(byId("badge"), opening || (hasImage && !isAnswered ? "Stopped" : ""));
  },
);

watch(({ link, sourceFault, answerFault }) => [link.fault || sourceFault || answerFault], (text) => say(byId("notice"), text));

watch(
  (now) => [now.link.kind, chosenModel(now)],
  (kind, model) => {
    byId("status").dataset.state = kind;
    say(byId("status"), STATUSES[kind] ?? `${model.precision} on ${model.provider.replace("ExecutionProvider", "")}`);
  },
);

watch(
  ({ link }) => [link.kind === "locked", link.wasWrong],
  (isLocked, wasWrong) => {
    if (!isLocked) return byId("key-dialog").close();
    say(byId("key-hint"), wasWrong ? "That key was not accepted." : "It is kept until you close this tab.");
    byId("key").value = "";
    byId("key-dialog").showModal();
  },
);
byId("key-dialog").onsubmit = () => offerKey(byId("key").value);
byId("key-dialog").onclose = () => state.link.kind === "locked" && byId("key-dialog").showModal();

watch(
  ({ source, devices, isPaused }) => [source, devices, isPaused],
  (source, devices, isPaused) => {
    const isCamera = source?.deviceId !== undefined;
    say(byId("camera"), isCamera ? "Stop camera" : "Start camera");
    byId("camera").onclick = () => (isCamera ? stop() : switchTo(openCamera, "the camera"));
    say(byId("pause"), source?.element ? (isPaused ? "Resume" : "Pause") : "");
    byId("devices").hidden = !isCamera || devices.length < 2;
    byId("devices").replaceChildren(...devices.map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === source?.deviceId)));
  },
);

function takeFile([file]) {
  if (file) switchTo(() => openFile(file), file.name);
}

byId("devices").onchange = ({ target: { value } }) => switchTo(() => openCamera(value), "the camera");
byId("open").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  takeFile(target.files);
  target.value = "";
};
byId("pause").onclick = () => {
  state.isPaused ? state.source.element.play() : state.source.element.pause();
  update({ isPaused: !state.isPaused });
};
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
