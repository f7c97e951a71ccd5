// Wires the sources, the connection, the view and the panel together.

import { Connection } from "./connection.js";
import { Panel, byId } from "./panel.js";
import { openCamera, openFile } from "./sources.js";
import { View } from "./view.js";

let source = null;
let pumping = Promise.resolve();
let choices = 0;

const view = new View(byId("canvas"));
const panel = new Panel(applySettings);
const connection = new Connection({
  askForKey,
  opened(models) {
    panel.offer(models);
    const { precision, provider } = models[0];
    showStatus("open", `${precision} on ${provider.replace("ExecutionProvider", "")}`);
    applySettings();
  },
  closed: () => showStatus("closed", "Reconnecting"),
  refused: (reason) => notify(`The server says: ${reason}.`, "server"),
});

function applySettings() {
  connection.configure(panel.readSettings());
  source?.refresh();
}

function showStatus(state, text) {
  byId("status").dataset.state = state;
  byId("status").textContent = text;
}

function notify(text, from = "page") {
  Object.assign(byId("notice"), { textContent: text, hidden: !text }).dataset.from = from;
}

function askForKey(wasWrong) {
  showStatus("closed", "Needs a key");
  byId("key-hint").textContent = wasWrong ? "That key was not accepted." : "It is kept until you close this tab.";
  byId("key").value = "";
  byId("key-dialog").showModal();
  return new Promise((resolve) => (byId("key-dialog").onclose = () => resolve(byId("key").value)));
}

// Each image is sent when the one before is answered, and is prepared in the meantime.
async function pump(from) {
  let answered = Promise.resolve();
  for (let frame; (frame = await from.next()); ) {
    await answered;
    if (from === source) answered = answer(frame, from);
  }
  await answered;
}

async function answer({ image, jpeg }, from) {
  const sent = performance.now();
  const result = await connection.detect(jpeg);
  if (!result || from !== source) return;
  if (result.detail) return notify(`The server says: ${result.detail}.`, "server");
  if (byId("notice").dataset.from === "server") notify("");
  byId("welcome").hidden = true;
  byId("canvas").hidden = false;
  panel.record(result, performance.now() - sent);
  view.show(image, result);
}

async function switchTo(open) {
  const choice = ++choices;
  // A phone cannot open one camera while another is running.
  source?.stop();
  source = null;
  notify("");
  const opened = await open().catch((error) => notify(error.message));
  if (choice !== choices) return opened?.stop();
  source = opened;
  opened?.track?.addEventListener("ended", () => switchTo(() => Promise.reject(new Error("The camera was disconnected."))));
  if (opened) pumping = pumping.then(() => pump(opened)).catch((error) => notify(error.message));
  await showControls();
}

async function showControls() {
  const isCamera = Boolean(source?.track);
  byId("camera").textContent = isCamera ? "Stop camera" : "Start camera";
  byId("camera").onclick = () => switchTo(isCamera ? async () => null : openCamera);
  Object.assign(byId("pause"), { hidden: !source?.element, textContent: "Pause" });
  byId("cameras").hidden = !isCamera;
  if (!isCamera) return;
  const current = source.track.getSettings().deviceId;
  const cameras = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
  byId("cameras").replaceChildren(...cameras.map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === current)));
}

function takeFile(files) {
  const [file] = files;
  if (file) switchTo(() => openFile(file));
}

byId("cameras").onchange = ({ target }) => switchTo(() => openCamera(target.value));
byId("open").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  takeFile(target.files);
  target.value = "";
};
byId("pause").onclick = ({ target }) => {
  const { element } = source;
  target.textContent = element.paused ? "Pause" : "Resume";
  element.paused ? element.play() : element.pause();
};
addEventListener("paste", (event) => takeFile(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") takeFile(event.dataTransfer.files);
  });
}

panel.readSettings();
showControls();
connection.keepOpen();
