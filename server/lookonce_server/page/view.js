// Draws an image and its detections on one canvas, so that the two cannot drift apart.

const HUE_STEP = 98;

export const colourOf = (classId, alpha = 1) => `hsl(${(classId * HUE_STEP) % 360} 90% 62% / ${alpha})`;
export const percent = (share) => `${Math.round(100 * share)}%`;

export class View {
  #canvas;
  #pen;
  #shown = null;

  constructor(canvas) {
    this.#canvas = canvas;
    this.#pen = canvas.getContext("2d");
    new ResizeObserver(() => {
      canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
      canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
      if (this.#shown) this.show(...this.#shown);
    }).observe(canvas);
  }

  show(image, result) {
    this.#shown = [image, result];
    const { clientWidth, clientHeight } = this.#canvas;
    const scale = Math.min(clientWidth / image.width, clientHeight / image.height);
    const [width, height] = [image.width * scale, image.height * scale];
    const pen = this.#pen;
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate((clientWidth - width) / 2, (clientHeight - height) / 2);
    pen.drawImage(image, 0, 0, width, height);
    pen.textBaseline = "middle";
    if (result.grid) this.#drawGrid(result.grid, width, height);
    const [across, down] = [width / result.image.width, height / result.image.height];
    for (const detection of result.detections.toReversed()) this.#drawBox(detection, across, down, width);
  }

  #drawBox({ box, label, class_id, confidence }, across, down, width) {
    const pen = this.#pen;
    const [x, y] = [box.x1 * across, box.y1 * down];
    pen.strokeStyle = pen.fillStyle = colourOf(class_id);
    pen.lineWidth = 3;
    pen.strokeRect(x, y, (box.x2 - box.x1) * across, (box.y2 - box.y1) * down);

    const caption = `${label} ${percent(confidence)}`;
    pen.font = "600 14px system-ui, sans-serif";
    const captionWidth = pen.measureText(caption).width + 12;
    const [left, top] = [Math.max(0, Math.min(x - 1.5, width - captionWidth)), Math.max(0, y - 22)];
    pen.fillRect(left, top, captionWidth, 22);
    pen.fillStyle = "#06080b";
    pen.fillText(caption, left + 6, top + 12);
  }

  #drawGrid(grid, width, height) {
    const pen = this.#pen;
    const [cellWidth, cellHeight] = [width / grid.length, height / grid.length];
    const size = Math.min(13, cellWidth / 5.5);
    pen.font = `${size}px system-ui, sans-serif`;
    pen.strokeStyle = "#fff6";
    pen.lineWidth = 1;
    grid.forEach((cells, row) =>
      cells.forEach(({ label, class_id, confidence }, column) => {
        const [x, y] = [column * cellWidth, row * cellHeight];
        pen.fillStyle = "#0006";
        pen.fillRect(x, y, cellWidth, cellHeight);
        pen.fillStyle = colourOf(class_id, 0.6 * confidence);
        pen.fillRect(x, y, cellWidth, cellHeight);
        pen.strokeRect(x, y, cellWidth, cellHeight);
        pen.fillStyle = `rgb(255 255 255 / ${Math.min(1, 0.55 + 2 * confidence)})`;
        pen.fillText(label, x + 4, y + cellHeight - 2 * size, cellWidth - 8);
        pen.fillText(percent(confidence), x + 4, y + cellHeight - 0.8 * size);
      }),
    );
  }
}
