// Drawing zones and lines on the stage, and their YAML.

import { byId, say } from "./dom.js";
import { placeOf } from "./painting.js";
import { configure, hasRegions, state, update, watch } from "./state.js";

const HINTS = {
  zone: "Click each corner, on the floor. Then press Finish.",
  line: "Click the two ends. The arrow will show which way is in.",
};
// A point this near the picture's edge is meant to be on it.
const SNAP = 0.02;

watch(
  ({ image, draft, settings }) => [Boolean(image), draft, settings],
  (hasImage, draft, settings) => {
    byId("stage").classList.toggle("drawing", Boolean(draft));
    byId("draw-zone").disabled = byId("draw-line").disabled = !hasImage;
    say(byId("hint"), HINTS[draft?.kind] ?? "");
    Object.assign(byId("finish"), { hidden: draft?.kind !== "zone", disabled: !(draft?.points.length >= 3) });
    byId("clear-regions").disabled = !draft && !hasRegions(settings);
    byId("export").hidden = !hasRegions(settings);
    byId("yaml").value = asYaml(settings);
  },
);

function asYaml({ zones, lines }) {
  const entry = ([name, points]) => `      ${JSON.stringify(name)}: ${JSON.stringify(points).replaceAll(",", ", ")}\n`;
  const block = (key, regions) => (Object.keys(regions).length ? `    ${key}:\n${Object.entries(regions).map(entry).join("")}` : "");
  const name = state.source?.cameraName;
  const head = name ? `    # In place of the zones and lines of ${name}:\n` : "cameras:\n  camera1:\n    url: rtsp://camera.example/stream\n";
  return `${head}${block("zones", zones)}${block("lines", lines)}`;
}

function finish({ kind, points }) {
  // On one of the server's cameras, the new region joins those that it has.
  const { zones, lines } = state.result?.shapes ?? state.settings;
  const regions = { zones, lines };
  let number = 1;
  while (`${kind}${number}` in regions[`${kind}s`]) number++;
  configure({ ...regions, [`${kind}s`]: { ...regions[`${kind}s`], [`${kind}${number}`]: points } });
  update({ draft: null });
}

function share(offset, length) {
  const exact = offset / length;
  return exact < SNAP ? 0 : exact > 1 - SNAP ? 1 : Math.round(100 * exact) / 100;
}

byId("canvas").onclick = ({ target, offsetX, offsetY }) => {
  const { draft, image } = state;
  if (!draft || !image) return;
  const { left, top, width, height } = placeOf(target, image);
  const point = [share(offsetX - left, width), share(offsetY - top, height)];
  if (String(point) === String(draft.points.at(-1))) return;
  update({ draft: { ...draft, points: [...draft.points, point] } });
  if (draft.kind === "line" && draft.points.length) finish(state.draft);
};
for (const kind of ["zone", "line"]) {
  byId(`draw-${kind}`).onclick = () => {
    update({ draft: { kind, points: [] } });
    byId("stage").scrollIntoView({ block: "nearest" });
  };
}
byId("finish").onclick = () => finish(state.draft);
byId("clear-regions").onclick = () => {
  configure({ zones: {}, lines: {} });
  update({ draft: null });
};
byId("copy").onclick = () => {
  byId("yaml").select();
  // Only a secure page has the newer way.
  navigator.clipboard ? navigator.clipboard.writeText(byId("yaml").value) : document.execCommand("copy");
};
addEventListener("keydown", ({ key }) => key === "Escape" && update({ draft: null }));
