// The shapes that a user is working on, and all that can be done to them.

import { createStore } from "../store.js";
import { isAmong, isPlacedAmong, namesake, newShape, problemOf, rebased } from "./shapes.js";

// `draft` is the shape that is being drawn, and `selected` is an index of `shapes`.
// `clashes` are the saved shapes that someone else has moved or added while the user changed their namesakes.
const BLANK = { shapes: [], draft: null, selected: -1, saved: [], clashes: [], history: [] };

export class Editor {
  #gesture = null;

  constructor() {
    Object.assign(this, createStore({ ...BLANK }));
    addEventListener("beforeunload", (event) => this.isUnsaved && event.preventDefault());
  }

  get selection() {
    return this.state.shapes[this.state.selected];
  }

  get isChanged() {
    const { shapes, saved } = this.state;
    return !shapes.every((shape) => isAmong(saved, shape)) || !saved.every((shape) => isAmong(shapes, shape));
  }

  get isUnsaved() {
    return this.isChanged || Boolean(this.state.draft?.points.length);
  }

  // What the server has accepted is not questioned.
  get problem() {
    const { shapes, saved } = this.state;
    return shapes.map((shape) => !isAmong(saved, shape) && problemOf(shape, shapes)).find(Boolean) ?? "";
  }

  // Why the draft cannot be finished. It is null while it has too few points to tell.
  get draftProblem() {
    const { draft, shapes } = this.state;
    return draft?.points.length >= (draft?.kind === "line" ? 2 : 3) ? problemOf(draft, shapes) : null;
  }

  // Drops all changes.
  reset(saved = this.state.saved) {
    this.update({ ...BLANK, saved, shapes: saved });
  }

  // Takes the shapes as they are now saved, and keeps the user's changes.
  follow(saved) {
    const [{ state, selection }, before] = [this, this.state.saved];
    const shapes = rebased(state.shapes, before, saved);
    const history = state.history.map((step) => ({ ...step, shapes: rebased(step.shapes, before, saved), selected: -1 }));
    const clashes = saved.filter((shape) => (!isPlacedAmong(before, shape) || namesake(state.clashes, shape)) && !isPlacedAmong(shapes, shape));
    this.update({ saved, shapes, clashes, selected: shapes.indexOf(selection && namesake(shapes, selection)) });
    this.update({ history: this.isUnsaved ? history : [] });
  }

  select(selected) {
    if (selected !== this.state.selected) this.#gesture = null;
    this.update({ selected });
  }

  begin(kind) {
    this.#change({ draft: newShape(kind, this.state.shapes), selected: -1 });
  }

  place(point) {
    const { draft } = this.state;
    if (String(point) === String(draft.points.at(-1))) return;
    this.#change({ draft: { ...draft, points: [...draft.points, point] } }, point);
    if (draft.kind === "line") this.finish(point);
  }

  finish(gesture) {
    const { shapes, draft } = this.state;
    if (this.draftProblem === "") this.#change({ shapes: [...shapes, draft], draft: null, selected: shapes.length }, gesture);
  }

  cancel() {
    this.#change({ draft: null });
  }

  move(corner, point, gesture) {
    this.#alter({ points: this.selection.points.with(corner, point) }, gesture);
  }

  rename(name, gesture) {
    this.#alter({ name }, gesture);
  }

  reverse() {
    this.#alter({ points: this.selection.points.toReversed() });
  }

  remove() {
    this.#change({ shapes: this.state.shapes.toSpliced(this.state.selected, 1), selected: -1 });
  }

  undo() {
    const { history } = this.state;
    this.#gesture = null;
    this.update({ ...history.at(-1), history: history.slice(0, -1) });
  }

  #alter(changes, gesture) {
    this.#change({ shapes: this.state.shapes.with(this.state.selected, { ...this.selection, ...changes }) }, gesture);
  }

  // Changes in a row with the same `gesture`, such as those of one drag, are undone together.
  #change(changes, gesture = {}) {
    const { shapes, draft, selected, history } = this.state;
    if (gesture !== this.#gesture || !history.length) this.update({ history: [...history, { shapes, draft, selected }] });
    this.#gesture = gesture;
    this.update(changes);
  }
}
