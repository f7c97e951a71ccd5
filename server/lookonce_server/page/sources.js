// Where pictures come from. A source's next() resolves with a frame, or with null once it is
// stopped. The frame's load() gives the `image` to show, and the `file` to send.

import { Fault, request } from "./server.js";
import { state, update, watch } from "./state.js";

const SENT_PIXELS = 640;
const CAMERA_FAULTS = {
  NotAllowedError: "The camera was refused. Allow it in this site's settings, then try again.",
  NotFoundError: "No camera was found. You can still open a photo or a video.",
  NotReadableError: "The camera is busy. Close the program that is using it, then try again.",
};
export const UNPLUGGED = "The camera was disconnected. Plug it in, and start it again.";

export async function openCamera(deviceId = localStorage.getItem("lookonce-camera")) {
  if (!isSecureContext) {
    throw new Error("Browsers give the camera only to https pages and to localhost. Photos and videos still work here.");
  }
  const ask = (which) => navigator.mediaDevices.getUserMedia({ video: { ...which, width: { ideal: 1280 } } });
  const any = () => ask({ facingMode: "environment" });
  const chosen = () => ask({ deviceId: { exact: deviceId } }).catch(any);
  const stream = await (deviceId ? chosen() : any()).catch((error) => {
    throw new Error(CAMERA_FAULTS[error.name] ?? `The camera did not start: ${error.message}`);
  });
  const [track] = stream.getVideoTracks();
  const source = await play({ srcObject: stream }, () => track.stop());
  source.deviceId = track.getSettings().deviceId ?? "";
  localStorage.setItem("lookonce-camera", source.deviceId);
  track.onended = () => source.onFault(UNPLUGGED);
  listDevices();
  return source;
}

export async function listDevices() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  update({ devices: devices.filter(({ kind }) => kind === "videoinput") });
}

export async function openFile(file) {
  if (!file.type.startsWith("video/")) return new Photo(file);
  const src = URL.createObjectURL(file);
  const source = await play({ src, loop: true }, () => URL.revokeObjectURL(src)).catch(() => {
    throw new Error(`${file.name} is damaged, or in a format that browsers do not play. \`lookonce detect\` reads more.`);
  });
  const { element } = source;
  element.onerror = () => source.onFault(`${file.name} is damaged after ${element.currentTime.toFixed(1)} s. Open another copy of it.`);
  return source;
}

async function play(properties, release) {
  const element = Object.assign(document.createElement("video"), { muted: true, playsInline: true }, properties);
  const video = new Video(element, release);
  try {
    await element.play();
    if (!element.videoWidth) throw new Error("The video has no frame that this browser can show.");
  } catch (error) {
    video.stop();
    throw error;
  }
  return video;
}

class Source {
  // Frames that came while another was being answered.
  skipped = 0;
  onFault = () => {};
  #isFresh = true;
  #isStopped = false;
  #wake = () => {};

  // Say that there is a picture worth sending: a new one, or the same one under new settings.
  refresh(isNew = false) {
    if (isNew && this.#isFresh) this.skipped++;
    this.#isFresh = true;
    this.#wake();
  }

  stop() {
    this.#isStopped = true;
    this.refresh();
  }

  async next() {
    if (!this.#isFresh && !this.#isStopped) await new Promise((resolve) => (this.#wake = resolve));
    this.#isFresh = false;
    return this.#isStopped ? null : this.grab();
  }
}

// Its own bytes are sent, and it is shown as the server reads it, in any format that that knows.
class Photo extends Source {
  isStill = true;

  constructor(file) {
    super();
    this.file = file;
  }

  grab() {
    return this;
  }

  async load() {
    const response = this.image ? null : await request("picture", { method: "POST", body: this.file }).catch((fault) => {
      throw new Fault(`Cannot open ${this.file.name}. ${fault.message}`, fault.status);
    });
    this.image ??= await createImageBitmap(await response.blob());
    return this;
  }
}

class Video extends Source {
  constructor(element, release) {
    super();
    Object.assign(this, { element, release });
    const onFrame = (_, { presentedFrames }) => {
      this.refresh(presentedFrames > 1);
      element.requestVideoFrameCallback(onFrame);
    };
    element.requestVideoFrameCallback(onFrame);
  }

  // A copy, because the video will have moved on by the time its boxes arrive.
  grab() {
    const image = paint(this.element, this.element.videoWidth || 1, this.element.videoHeight || 1);
    const sent = state.settings.tiles ? image : shrink(image, SENT_PIXELS);
    const encoding = sent.convertToBlob({ type: "image/jpeg", quality: 0.88 });
    return { load: async () => ({ image, file: await encoding }) };
  }

  stop() {
    super.stop();
    Object.assign(this.element, { onerror: null }).pause();
    this.release();
  }
}

// One of the server's cameras. What the server has found in a snapshot is `known`.
export class ServerCamera extends Source {
  constructor(name) {
    super();
    this.cameraName = name;
  }

  grab() {
    const load = async () => {
      const camera = state.cameras.find(({ name }) => name === this.cameraName);
      const snapshot = state.snapshots[this.cameraName];
      if (!camera?.up || !snapshot) throw new Fault(`${this.cameraName} is down: ${camera?.detail ?? "no picture yet"}.`, 404);
      return { ...snapshot, known: camera };
    };
    return { load };
  }
}

watch(({ source, snapshots }) => [source, snapshots[source?.cameraName]], (source) => source?.cameraName && source.refresh());

// In steps of at most a half, since one long step would skip pixels.
function shrink(image, longest) {
  const step = Math.max(longest / Math.max(image.width, image.height), 0.5);
  return step >= 1 ? image : shrink(paint(image, Math.floor(image.width * step) || 1, Math.floor(image.height * step) || 1), longest);
}

function paint(image, width, height) {
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d", { alpha: false }).drawImage(image, 0, 0, width, height);
  return canvas;
}
