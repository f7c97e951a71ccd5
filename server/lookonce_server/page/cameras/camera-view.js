// The open camera's name, status and picture.

import { address } from "../address.js";
import { byId, say } from "../dom.js";
import { keepPainted } from "../painting.js";
import { addOverlay } from "../shapes/overlay-view.js";
import { capitalised } from "../words.js";
import { hasLivePicture, pictureOf } from "./pictures.js";
import { editor, listing, openCamera, statusOf, watch } from "./state.js";
import { momentOf } from "./times.js";

// Shapes can be changed while a camera is down.
const NO_PICTURE = { width: 16, height: 9, isBlank: true };
const GONE = { kind: "down", word: "Not found", reason: "the server has no camera of this name" };

const shown = () => pictureOf(address.camera)?.image ?? NO_PICTURE;

keepPainted(byId("camera-canvas"), () => {
  const { shapes, selected, draft } = editor.state;
  return { image: shown(), shapes, selected, draft };
});
addOverlay(editor, byId("camera-stage"), shown);

watch(
  ({ now }) => [address.camera, openCamera(), pictureOf(address.camera), editor.isUnsaved, listing.value, now],
  (name, camera, picture, isUnsaved) => {
    byId("camera-view").hidden = !name || !listing.value;
    if (byId("camera-view").hidden) return;
    const [{ kind, word, reason }, isLive] = [camera ? statusOf(camera) : GONE, camera && hasLivePicture(camera)];
    say(byId("camera-name"), name);
    say(byId("camera-status"), word);
    byId("camera-status").dataset.state = kind;
    say(byId("camera-reason"), reason && `${capitalised(reason)}.`);
    byId("camera-parts").hidden = !camera && !isUnsaved;
    for (const id of ["counts", "alerts", "history"]) byId(id).hidden = !camera;
    byId("camera-stage").classList.toggle("stopped", !isLive);
    say(byId("camera-badge"), isLive ? "" : picture ? `Picture from ${momentOf(picture.at)}` : "No picture yet");
  },
);
