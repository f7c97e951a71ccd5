// The side panel: figures out, settings in.

import { colourOf, percent } from "./view.js";

const WINDOW_MS = 1000;
const REFRESH_MS = 200;

export const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export class Panel {
  #models = [];
  #recent = [];
  #latest = null;

  constructor(onChange) {
    byId("models").addEventListener("input", () => this.#listClasses());
    document.querySelector("aside").addEventListener("input", onChange);
    // Figures that changed with every frame could not be read.
    setInterval(() => this.#showFigures(), REFRESH_MS);
  }

  offer(models) {
    if (JSON.stringify(models) === JSON.stringify(this.#models)) return;
    this.#models = models;
    byId("models").replaceChildren(...models.map(({ name }) => new Option(name, name)));
    this.#listClasses();
  }

  readSettings() {
    const classes = [...byId("classes").querySelectorAll(":checked")].map((box) => box.value);
    const confidence = byId("confidence").valueAsNumber;
    byId("confidence-value").textContent = percent(confidence);
    byId("classes-value").textContent = classes.join(", ") || "all";
    return { model: byId("models").value, confidence, classes, grid: byId("grid").checked };
  }

  record(result, roundTrip) {
    this.#latest = result;
    this.#recent.push({ at: performance.now(), roundTrip, ...result.timing_ms });
  }

  #listClasses() {
    const { labels, head } = this.#models[byId("models").selectedIndex];
    const choice = (value) => element("label", {}, element("input", { type: "checkbox", value }), value);
    byId("classes").replaceChildren(...labels.map(choice));
    byId("grid").disabled = head !== "yolov1";
    byId("grid").checked &&= head === "yolov1";
  }

  #showFigures() {
    const recent = (this.#recent = this.#recent.filter(({ at }) => at > performance.now() - WINDOW_MS));
    const span = recent.length > 1 ? recent.at(-1).at - recent[0].at : 0;
    byId("fps").textContent = span ? Math.round((1000 * (recent.length - 1)) / span) : "–";
    if (!this.#latest) return;
    if (recent.length) {
      const mean = (name) => recent.reduce((sum, each) => sum + each[name], 0) / recent.length;
      byId("round-trip").textContent = Math.round(mean("roundTrip"));
      for (const row of byId("stages").children) {
        const milliseconds = mean(row.querySelector("dt").textContent);
        row.querySelector("meter").value = milliseconds / mean("total");
        row.querySelector("span").textContent = `${milliseconds.toFixed(1)} ms`;
      }
    }
    byId("dropped").textContent = this.#latest.dropped;
    byId("objects").replaceChildren(...this.#latest.detections.map(objectRow));
    this.#latest = null;
  }
}

function objectRow({ label, class_id, confidence }) {
  const row = element("li", {}, element("span", {}, label), element("span", {}, percent(confidence)));
  row.style.borderColor = colourOf(class_id);
  return row;
}
