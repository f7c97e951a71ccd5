// Where images come from. Each source has next(), which resolves with an image to show and
// its JPEG, or with null once stop() has been called.

const SENT_PIXELS = 640;
const SHOWN_PIXELS = 2560;

const CAMERA_FAULTS = {
  NotAllowedError: "The camera was refused. Allow it in this site's settings, then try again.",
  NotFoundError: "No camera was found. You can still open a photo or a video.",
  NotReadableError: "The camera is busy. Close the program that is using it, then try again.",
};

export async function openCamera(deviceId) {
  if (!isSecureContext) {
    throw new Error("Browsers give the camera only to https pages and to localhost. Photos and videos still work here.");
  }
  const wanted = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "environment" };
  const stream = await navigator.mediaDevices
    .getUserMedia({ video: { ...wanted, width: { ideal: 1280 } } })
    .catch((error) => {
      throw new Error(CAMERA_FAULTS[error.name] ?? `The camera did not start: ${error.message}`);
    });
  const [track] = stream.getVideoTracks();
  const source = await play({ srcObject: stream }, () => track.stop());
  return Object.assign(source, { track });
}

export async function openFile(file) {
  try {
    if (!file.type.startsWith("video/")) return new Photo(await createImageBitmap(file));
    const src = URL.createObjectURL(file);
    return await play({ src, loop: true }, () => URL.revokeObjectURL(src));
  } catch {
    throw new Error(`This browser cannot open ${file.name} as a photo or a video.`);
  }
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
  #fresh = false;
  #stopped = false;
  #wake = () => {};

  // Say that there is an image worth sending: a new one, or the same one under new settings.
  refresh() {
    this.#fresh = true;
    this.#wake();
  }

  stop() {
    this.#stopped = true;
    this.refresh();
  }

  async next() {
    if (!this.#fresh && !this.#stopped) await new Promise((resolve) => (this.#wake = resolve));
    this.#fresh = false;
    if (this.#stopped) return null;
    const image = this.grab();
    const small = shrink(image, SENT_PIXELS);
    return { image, jpeg: await small.convertToBlob({ type: "image/jpeg", quality: 0.88 }) };
  }
}

class Photo extends Source {
  constructor(bitmap) {
    super();
    this.image = shrink(bitmap, SHOWN_PIXELS);
    this.refresh();
  }

  grab() {
    return this.image;
  }
}

class Video extends Source {
  constructor(element, release) {
    super();
    Object.assign(this, { element, release });
    const onFrame = () => {
      this.refresh();
      element.requestVideoFrameCallback(onFrame);
    };
    element.requestVideoFrameCallback(onFrame);
  }

  // A copy, because the video will have moved on by the time its boxes arrive.
  grab() {
    return paint(this.element, this.element.videoWidth, this.element.videoHeight);
  }

  stop() {
    super.stop();
    this.element.pause();
    this.release();
  }
}

// In steps of at most a half, since one long step would skip pixels.
function shrink(image, longest) {
  const scale = longest / Math.max(image.width, image.height);
  if (scale >= 1 && image instanceof OffscreenCanvas) return image;
  const step = Math.min(1, Math.max(scale, 0.5));
  return shrink(paint(image, Math.round(image.width * step), Math.round(image.height * step)), longest);
}

function paint(image, width, height) {
  const canvas = new OffscreenCanvas(width, height);
  const pen = canvas.getContext("2d", { alpha: false });
  // Transparent parts count as white, as they do on the server.
  pen.fillStyle = "white";
  pen.fillRect(0, 0, width, height);
  pen.drawImage(image, 0, 0, width, height);
  return canvas;
}
