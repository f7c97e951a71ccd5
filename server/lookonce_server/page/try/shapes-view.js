// Zones and lines to try out. They count on this page only, and leave it as YAML.

import { byId } from "../dom.js";
import { addOverlay } from "../shapes/overlay-view.js";
import { addPanel } from "../shapes/panel-view.js";
import { byName, entryOf } from "../shapes/shapes.js";
import { inAndOut, occupants } from "../words.js";
import { configure, editor, state } from "./state.js";

const YAML_HEAD = "cameras:\n  camera1:\n    url: rtsp://camera.example/stream\n";

editor.watch(({ shapes }) => [shapes], (shapes) => editor.problem || configure(byName(shapes)));

addOverlay(editor, byId("stage"), () => state.image);
addPanel(editor, byId("try-shapes"), {
  canDraw: () => Boolean(state.image),
  countOf(shape) {
    if (shape.kind === "line" && state.source?.isStill) return "counts only in a video";
    const counts = !editor.problem && entryOf(state.result, shape);
    return !counts ? "" : shape.kind === "zone" ? `${occupants(counts)} now` : `${inAndOut(counts)} so far`;
  },
  yamlHead: () => editor.state.shapes.length > 0 && YAML_HEAD,
  onCopy: () => editor.update({ saved: editor.state.shapes }),
});
