// Changing the open camera's zones and lines, and saving them.

import { address, askBeforeLeaving } from "../address.js";
import { byId, say } from "../dom.js";
import { apiKey, request, whyItFailed } from "../server.js";
import { addPanel } from "../shapes/panel-view.js";
import { byName, entryOf, isAmong, listOf } from "../shapes/shapes.js";
import { createStore } from "../store.js";
import { occupants } from "../words.js";
import { today, todayInWords } from "./counts.js";
import { editor, isFresh, listing, openCamera } from "./state.js";

const PASTE = "Paste the YAML into the configuration file.";
// No key, or no file that the server can write.
const CANNOT_WRITE = [403, 409];

// How the last try to save went.
const UNTRIED = { isSaving: false, fault: null, isSaved: false };
const { state: saving, update, watch } = createStore({ ...UNTRIED });

const mayDrop = () => !editor.isUnsaved || confirm(`Drop your unsaved changes to ${address.camera}?`);
const clashes = () => editor.state.clashes.filter((shape) => !isAmong(editor.state.shapes, shape)).map(({ name }) => name).join(" and ");
const needsYaml = () => editor.isChanged && (!openCamera()?.can_save || CANNOT_WRITE.includes(saving.fault?.status));

askBeforeLeaving(mayDrop);

watch(() => [editor.isChanged], (isChanged) => isChanged || update({ fault: null }));

watch(
  () => [address.camera],
  () => {
    editor.reset([]);
    update(UNTRIED);
  },
);

watch(() => [address.camera, JSON.stringify(openCamera()?.shapes)], (_, shapes) => shapes && editor.follow(listOf(JSON.parse(shapes))));

addPanel(editor, byId("camera-shapes"), {
  canDraw: () => Boolean(openCamera()),
  countOf(shape) {
    if (!isAmong(editor.state.saved, shape)) return "not saved";
    const [camera, sum] = [openCamera(), todayInWords(address.camera, shape)];
    const inside = shape.kind === "zone" && camera?.up && isFresh(listing) && entryOf(camera, shape);
    return [sum && `${sum} today`, inside && `${occupants(inside)} now`].filter(Boolean).join("\n");
  },
  yamlHead: () => needsYaml() && `    # In place of the zones and lines of ${address.camera}:\n`,
});

watch(
  ({ isSaving }) => [isSaving, editor.isChanged, Boolean(editor.state.draft || editor.problem), openCamera()?.can_save, outcomeInWords()],
  (isSaving, isChanged, isUnfinished, canSave, outcome) => {
    byId("saving").hidden = !isChanged;
    Object.assign(byId("save"), { hidden: !canSave, disabled: isSaving || isUnfinished, textContent: isSaving ? "Saving…" : "Save" });
    say(byId("save-outcome"), outcome);
    byId("save-outcome").classList.toggle("warning", isChanged);
  },
);

function outcomeInWords() {
  const { fault, isSaved } = saving;
  if (!editor.isChanged) return isSaved && !editor.isUnsaved ? "Saved." : "";
  const sentences = [
    openCamera()?.can_save ? fault && `Not saved. ${whyItFailed(fault)}` : whyUnsavable(),
    needsYaml() && PASTE,
    clashes() && `The file has a newer ${clashes()}, which your changes would replace.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

// The server does not say which of the two it lacks.
const whyUnsavable = () =>
  `To save, the server needs this camera in a file that it can write${apiKey() ? "" : ", and an API key unless it is on loopback with no proxy"}.`;

async function save() {
  const [name, warnedOf] = [address.camera, clashes()];
  update({ ...UNTRIED, isSaving: true });
  // Whatever has just changed in the file is then kept, or warned of.
  await listing.refresh();
  if (name !== address.camera || (clashes() && clashes() !== warnedOf)) return update(UNTRIED);
  const options = { method: "PUT", headers: { "Content-Type": "application/json" }, body: JSON.stringify(byName(editor.state.shapes)) };
  const fault = await request(`cameras/${encodeURIComponent(name)}/shapes`, options).then(() => null, (refusal) => refusal);
  await listing.refresh();
  today.refresh();
  if (name === address.camera) update({ isSaving: false, fault, isSaved: !fault });
}

byId("save").onclick = save;
byId("discard").onclick = () => {
  if (!mayDrop()) return;
  editor.reset();
  update(UNTRIED);
};
