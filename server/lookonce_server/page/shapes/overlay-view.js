// The editor's part of a stage: a handle on each corner, and a cursor and a bar while a shape is drawn.

import { copyOf, element, keepChildren, partsOf, say } from "../dom.js";
import { percent } from "../words.js";

const HINTS = {
  zone: "Pick each corner on the floor, then press Finish.",
  line: "Pick the two ends. An arrow will show which way is in.",
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const [STEP, LONG_STEP] = [0.01, 0.1];
// A pointer this near the picture's edge, or a zone's first corner, is meant to be on it.
const SNAP = 0.02;

const inPicture = (share) => Math.round(1000 * Math.min(Math.max(share, 0), 1)) / 1000;
const snapped = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : inPicture(share));

// `pictureOf` gives what is on the stage, for its width and height.
export function addOverlay(editor, stage, pictureOf) {
  const [overlay, bar] = [copyOf("overlay"), copyOf("draft-bar")];
  const { handles, cursor } = partsOf(overlay);
  const { hint, undo, cancel, finish } = partsOf(bar);
  let aim = [0.5, 0.5];
  stage.append(overlay);
  stage.after(bar);

  editor.watch(() => [pictureOf()?.width / pictureOf()?.height || 0], (aspect) => {
    overlay.hidden = !aspect;
    overlay.style.setProperty("--aspect", aspect);
  });

  editor.watch(
    ({ shapes, selected, draft }) => [shapes, selected, draft],
    (shapes, selected, draft) => {
      const corners = shapes.flatMap(({ name, points }, index) => points.map((point, corner) => ({ name, point, index, corner })));
      // With the name, a handle that is in use never passes to another shape.
      const made = keepChildren(handles, corners.map(({ index, corner, name }) => [index, corner, name]), (at) => newHandle(corners[at]));
      corners.forEach(({ name, point, index, corner }, at) => {
        put(made[at], `Corner ${corner + 1} of ${name}`, point);
        made[at].classList.toggle("selected", index === selected);
        made[at].tabIndex = index === selected ? 0 : -1;
      });
      showDraft(draft);
    },
  );

  function showDraft(draft) {
    const [begins, ends] = [draft && bar.hidden, !draft && !bar.hidden];
    stage.classList.toggle("drawing", Boolean(draft));
    handles.hidden = Boolean(draft);
    cursor.hidden = bar.hidden = !draft;
    say(hint, editor.draftProblem || (HINTS[draft?.kind] ?? ""));
    hint.classList.toggle("warning", Boolean(editor.draftProblem));
    Object.assign(finish, { hidden: draft?.kind !== "zone", disabled: editor.draftProblem !== "" });
    if (begins) {
      aimAt([0.5, 0.5]);
      stage.scrollIntoView({ block: "nearest" });
      cursor.focus({ preventScroll: true });
    }
    if (ends) handles.querySelector(".selected")?.focus({ preventScroll: true });
  }

  function newHandle({ index, corner }) {
    const handle = element("button", { type: "button", className: "handle" });
    const pointOf = () => editor.state.shapes[index].points[corner];
    const move = (point, gesture) => {
      editor.select(index);
      if (String(point) !== String(pointOf())) editor.move(corner, point, gesture);
    };
    handle.onclick = () => editor.select(index);
    handle.onkeydown = (event) => onArrow(event, pointOf(), (point) => move(point, handle));
    handle.onpointerdown = (grab) => {
      // A finger that scrolls the page must not move what it happens to start on.
      if (grab.button || (grab.pointerType === "touch" && index !== editor.state.selected)) return;
      const [from, start] = [pointOf(), shareAt(grab)];
      handle.setPointerCapture(grab.pointerId);
      handle.onpointermove = (event) => {
        const shift = shareAt(event).map((share, axis) => share - start[axis]);
        if (shift.some(Boolean)) move(from.map((share, axis) => snapped(share + shift[axis])), grab);
      };
    };
    handle.onlostpointercapture = () => (handle.onpointermove = null);
    return handle;
  }

  function shareAt({ clientX, clientY }) {
    const { left, top, width, height } = overlay.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  function aimAt(point) {
    put(cursor, "Place a corner. The arrow keys move it", (aim = point));
  }

  function pick(point) {
    const { points } = editor.state.draft;
    const closes = points.length > 2 && points[0].every((share, axis) => Math.abs(share - point[axis]) < SNAP);
    closes ? editor.finish() : editor.place(point);
  }

  cursor.onkeydown = (event) => onArrow(event, aim, aimAt);
  stage.onclick = (event) => {
    if (!editor.state.draft) return handles.contains(event.target) || editor.select(-1);
    if (event.target !== cursor) aimAt(shareAt(event).map(snapped));
    pick(aim);
  };
  undo.onclick = () => editor.undo();
  cancel.onclick = () => editor.cancel();
  finish.onclick = () => editor.finish();

  addEventListener("keydown", (event) => {
    const { key, ctrlKey, metaKey, shiftKey, target } = event;
    if (!stage.checkVisibility() || target.matches("input, textarea, dialog *")) return;
    if (key === "Escape") editor.state.draft ? editor.cancel() : editor.select(-1);
    if (key === "z" && (ctrlKey || metaKey) && !shiftKey) editor.undo();
    if (key === "Delete" && editor.selection && handles.contains(target)) editor.remove();
  });
}

function put(target, name, [x, y]) {
  Object.assign(target.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  target.ariaLabel = `${name}: ${percent(x)} across, ${percent(y)} down`;
}

function onArrow(event, point, moveTo) {
  const way = ARROWS[event.key];
  if (!way) return;
  event.preventDefault();
  moveTo(point.map((share, axis) => inPicture(share + way[axis] * (event.shiftKey ? LONG_STEP : STEP))));
}
