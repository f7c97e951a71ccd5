// Draws a picture with its boxes, grid, zones and lines on one canvas, so that they cannot drift apart.

import { watch } from "./store.js";
import { percent } from "./words.js";

// Classes take these in the order in which they are first seen, so those in view differ.
const PALETTE = ["#38e1c6", "#ffb020", "#ff7ab8", "#6cb4ff", "#b6f23c", "#c79bff", "#ff7a5c", "#fff176", "#4ade80", "#d9b38c"];
const REGION = "#ffffff";
const SELECTED = "#5eead4";
const CAPTION_HEIGHT = 22;
const colours = new Map();

export function colourOf(label) {
  if (!colours.has(label)) colours.set(label, PALETTE[colours.size % PALETTE.length]);
  return colours.get(label);
}

// Where the picture lies on the canvas, in CSS pixels.
function placeOf({ clientWidth, clientHeight }, image) {
  const scale = Math.min(clientWidth / image.width, clientHeight / image.height);
  const [width, height] = [image.width * scale, image.height * scale];
  return { left: (clientWidth - width) / 2, top: (clientHeight - height) / 2, width, height };
}

// Paints what `sceneOf` gives, now and whenever one of its values or the canvas's size changes.
export function keepPainted(canvas, sceneOf) {
  const repaint = () => paint(canvas, sceneOf());
  watch(() => Object.values(sceneOf()), repaint);
  new ResizeObserver(repaint).observe(canvas);
}

// An `image` that `isBlank` only has a size. `selected` is an index of `shapes`.
export function paint(canvas, { image, result, classes, shapes, selected, draft, hasNames = true }) {
  const [across, down] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d");
  pen.reset();
  if (!image) return;
  const { left, top, width, height } = placeOf(canvas, image);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(left, top);
  if (!image.isBlank) pen.drawImage(image, 0, 0, width, height);
  pen.textBaseline = "middle";

  const painter = new Painter(pen, width, height);
  if (result?.grid) painter.grid(result.grid, classes);
  shapes.forEach(({ kind, points, name }, index) => painter[kind](points, hasNames && name, index === selected ? SELECTED : REGION));
  if (result) painter.detections(result);
  if (draft?.points.length) painter.draft(draft.points);
}

class Painter {
  #captions = [];

  constructor(pen, width, height) {
    Object.assign(this, { pen, width, height });
  }

  detections({ image, detections }) {
    const { pen } = this;
    const [across, down] = [this.width / image.width, this.height / image.height];
    const placed = detections.map(({ box, label }) => {
      return [colourOf(label), box.x1 * across, box.y1 * down, (box.x2 - box.x1) * across, (box.y2 - box.y1) * down];
    });
    pen.lineWidth = this.width < 500 ? 2 : 3;
    for (const [colour, ...box] of placed.toReversed()) {
      pen.strokeStyle = colour;
      pen.strokeRect(...box);
    }
    detections.forEach(({ label, confidence, track_id }, index) => {
      const [colour, x, y, , height] = placed[index];
      const text = `${label}${track_id ? ` #${track_id}` : ""} ${percent(confidence)}`;
      this.#caption(text, colour, x - 1, [y - CAPTION_HEIGHT, y, y + height - CAPTION_HEIGHT, y + height]);
    });
  }

  zone(points, name, colour) {
    const [[x, y]] = this.#trace(points);
    this.pen.closePath();
    Object.assign(this.pen, { fillStyle: `${colour}22` }).fill();
    this.#outline(colour);
    if (name) this.#caption(name, colour, x + 8, [y + 8, y - CAPTION_HEIGHT, y + CAPTION_HEIGHT]);
  }

  draft(points) {
    this.zone(points, "", SELECTED);
    for (const corner of this.#trace(points)) {
      this.pen.beginPath();
      this.pen.arc(...corner, 4, 0, 2 * Math.PI);
      this.#outline(SELECTED);
    }
  }

  // An arrow shows which way is `in`.
  line(points, name, colour) {
    const [[x1, y1], [x2, y2]] = this.#trace(points);
    const [x, y, angle] = [(x1 + x2) / 2, (y1 + y2) / 2, Math.atan2(x1 - x2, y2 - y1)];
    const from = ([fromX, fromY], length, turn) => [fromX + length * Math.cos(angle + turn), fromY + length * Math.sin(angle + turn)];
    const tip = from([x, y], Math.min(26, this.width / 10), 0);
    for (const end of [[x, y], from(tip, -10, 0.6), from(tip, -10, -0.6)]) {
      this.pen.moveTo(...tip);
      this.pen.lineTo(...end);
    }
    this.#outline(colour);
    if (name) this.#caption(name, colour, x1 + 8, [y1 + 8, y1 + CAPTION_HEIGHT, y2 - CAPTION_HEIGHT]);
  }

  grid(grid, classes) {
    const { pen } = this;
    const [width, height] = [this.width / grid.length, this.height / grid.length];
    const size = Math.min(13, width / 5);
    Object.assign(pen, { font: `${size}px system-ui, sans-serif`, strokeStyle: "#fff6", lineWidth: 1 });
    grid.forEach((cells, row) =>
      cells.forEach(({ label, confidence }, column) => {
        const [x, y] = [column * width, row * height];
        Object.assign(pen, { fillStyle: "#0006", globalAlpha: 1 }).fillRect(x, y, width, height);
        pen.strokeRect(x, y, width, height);
        if (classes.length && !classes.includes(label)) return;
        if (confidence > 0.1) Object.assign(pen, { fillStyle: colourOf(label), globalAlpha: 0.6 * confidence }).fillRect(x, y, width, height);
        Object.assign(pen, { fillStyle: "#fff", globalAlpha: Math.min(1, 0.55 + 2 * confidence) });
        pen.fillText(label, x + 4, y + height - 2 * size, width - 8);
        pen.fillText(percent(confidence), x + 4, y + height - 0.8 * size);
      }),
    );
    pen.globalAlpha = 1;
  }

  // It takes the first of `tops` that covers no earlier caption, or is left out.
  #caption(text, colour, x, tops) {
    const { pen } = this;
    pen.font = "600 14px system-ui, sans-serif";
    const width = pen.measureText(text).width + 12;
    const left = Math.max(0, Math.min(x, this.width - width));
    const isFree = (top) =>
      this.#captions.every((other) => Math.abs(other.top - top) >= CAPTION_HEIGHT || other.left >= left + width || left >= other.left + other.width);
    const top = tops.map((each) => Math.max(0, Math.min(each, this.height - CAPTION_HEIGHT))).find(isFree);
    if (top === undefined) return;
    this.#captions.push({ left, top, width });
    Object.assign(pen, { fillStyle: colour }).fillRect(left, top, width, CAPTION_HEIGHT);
    Object.assign(pen, { fillStyle: "#06080b" }).fillText(text, left + 6, top + 12);
  }

  #trace(points) {
    const corners = points.map(([x, y]) => [x * this.width, y * this.height]);
    this.pen.beginPath();
    for (const corner of corners) this.pen.lineTo(...corner);
    return corners;
  }

  // Light on dark, which shows on any picture.
  #outline(colour) {
    Object.assign(this.pen, { strokeStyle: "#000a", lineWidth: 4 }).stroke();
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: 2 }).stroke();
  }
}
