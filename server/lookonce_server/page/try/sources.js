// Where pictures come from: this device's cameras, and files.

import { isCutShort } from "./matroska.js";
import { Photo } from "./photo.js";
import { state, update } from "./state.js";

const SENT_PIXELS = 640;
const STALLED_SECONDS = 3;
const CAMERA_FAULTS = {
  NotAllowedError: "The camera was refused. Allow it in this site's settings, then try again.",
  NotFoundError: "No camera was found. You can still open a photo or a video.",
  OverconstrainedError: "That camera is no longer there. Choose another.",
  NotReadableError: "The camera is busy. Close the program that is using it, then try again.",
};
export const UNPLUGGED = "The camera was disconnected. Plug it in, and start it again.";

// Without `chosen`, it is the camera that was used last, or any if that one is gone.
export async function openCamera(chosen) {
  if (!isSecureContext) {
    throw new Error("Browsers give the camera only to https pages and to localhost. Photos and videos still work here.");
  }
  const deviceId = chosen ?? localStorage.getItem("lookonce-camera");
  const ask = (which) => navigator.mediaDevices.getUserMedia({ video: { ...which, width: { ideal: 1280 } } });
  const any = () => ask({ facingMode: "environment" });
  const anyIfGone = (error) => (!chosen && ["OverconstrainedError", "NotFoundError"].includes(error.name) ? any() : Promise.reject(error));
  const stream = await (deviceId ? ask({ deviceId: { exact: deviceId } }).catch(anyIfGone) : any()).finally(listDevices).catch((error) => {
    throw new Error(CAMERA_FAULTS[error.name] ?? `The camera did not start: ${error.message}`);
  });
  const [track] = stream.getVideoTracks();
  const source = await play({ srcObject: stream }, () => track.stop());
  source.deviceId = track.getSettings().deviceId ?? "";
  localStorage.setItem("lookonce-camera", source.deviceId);
  track.onended = () => source.onFault(UNPLUGGED);
  source.watchForStalls();
  return source;
}

export async function listDevices() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  update({ devices: devices.filter(({ kind, deviceId }) => kind === "videoinput" && deviceId) });
}

export async function openFile(file) {
  if (!file.type.startsWith("video/")) return Photo.open(file);
  const src = URL.createObjectURL(file);
  const start = async () => play({ src, loop: !(await isCutShort(file)) }, () => URL.revokeObjectURL(src));
  const source = await start().catch(() => {
    throw new Error(`${file.name} is damaged, or in a format that browsers do not play. \`lookonce detect\` reads more.`);
  });
  const { element } = source;
  element.onerror = () => source.onFault(`${file.name} is damaged after ${element.currentTime.toFixed(1)} s. Open another copy of it.`);
  element.onended = () => source.onFault(`${file.name} is cut short: its end is missing. Open another copy of it.`);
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

class Video {
  // Frames that came while another was being answered.
  skipped = 0;
  onFault = () => {};
  #isFresh = true;
  #isStopped = false;
  #wake = () => {};
  #silentSeconds = 0;
  #timer = 0;

  constructor(element, release) {
    Object.assign(this, { element, release });
    const onFrame = (_, { presentedFrames }) => {
      this.#silentSeconds = 0;
      if (state.isStalled) update({ isStalled: false });
      this.refresh(presentedFrames > 1);
      element.requestVideoFrameCallback(onFrame);
    };
    element.requestVideoFrameCallback(onFrame);
  }

  // No frames are due while it is paused, or while its tab is hidden.
  watchForStalls() {
    this.#timer = setInterval(() => {
      this.#silentSeconds = this.element.paused || document.hidden ? 0 : this.#silentSeconds + 1;
      if (this.#silentSeconds >= STALLED_SECONDS) update({ isStalled: true });
    }, 1000);
  }

  // Say that there is a picture worth sending: a new one, or the same one under new settings.
  refresh(isNew = false) {
    if (isNew && this.#isFresh) this.skipped++;
    this.#isFresh = true;
    this.#wake();
  }

  // Resolves with the `image` to show and the `encoding` of the file to send, or with null once it is stopped.
  async next() {
    if (!this.#isFresh && !this.#isStopped) await new Promise((resolve) => (this.#wake = resolve));
    this.#isFresh = false;
    if (this.#isStopped) return null;
    // A copy, because the video will have moved on by the time its boxes arrive.
    const image = paint(this.element, this.element.videoWidth || 1, this.element.videoHeight || 1);
    const sent = state.settings.tiles ? image : shrink(image, SENT_PIXELS);
    return { image, encoding: sent.convertToBlob({ type: "image/jpeg", quality: 0.88 }) };
  }

  stop() {
    this.#isStopped = true;
    this.refresh();
    clearInterval(this.#timer);
    Object.assign(this.element, { onerror: null, onended: null }).pause();
    this.release();
  }
}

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
