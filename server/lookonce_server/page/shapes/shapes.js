// Zones and lines as data. A shape has a `kind`, a `name`, `points` in fractions of the picture, and `classes`.

import { isFlat, crossesItself } from "./geometry.js";

export const KINDS = ["zone", "line"];
export const MAX_OF_A_KIND = 32;
const MAX_CORNERS = 100;

// From and to the server's form: `zones` and `lines` by name.
export const listOf = (named) =>
  KINDS.flatMap((kind) =>
    Object.entries(named[`${kind}s`]).map(([name, shape]) => ({ kind, name, points: shape.points ?? shape, classes: shape.classes ?? [] })),
  );

export function byName(shapes) {
  const entry = ({ name, points, classes }) => [name, classes.length ? { points, classes } : points];
  return Object.fromEntries(KINDS.map((kind) => [`${kind}s`, Object.fromEntries(shapes.filter((each) => each.kind === kind).map(entry))]));
}

// The shape's entry in `zones` or `lines` of a reply, if it has one.
export const entryOf = (reply, { kind, name }) => new Map(Object.entries(reply?.[`${kind}s`] ?? {})).get(name);

export const namesake = (shapes, { kind, name }) => shapes.find((each) => each.kind === kind && each.name === name);
export const isAmong = (shapes, shape) => JSON.stringify(namesake(shapes, shape)) === JSON.stringify(shape);
export const isPlacedAmong = (shapes, shape) => String(namesake(shapes, shape)?.points) === String(shape.points);

export function newShape(kind, shapes) {
  let count = 1;
  while (namesake(shapes, { kind, name: `${kind}${count}` })) count++;
  return { kind, name: `${kind}${count}`, points: [], classes: [] };
}

// Why the shape cannot stand among `shapes`, or nothing.
export function problemOf(shape, shapes) {
  const { kind, name, points } = shape;
  if (!name) return `A ${kind} needs a name.`;
  if (shapes.some((each) => each !== shape && namesake([each], shape))) return `Two ${kind}s are named ${name}.`;
  if (kind === "line") return String(points[0]) === String(points[1]) ? `The ends of ${name} are the same point.` : "";
  if (points.length > MAX_CORNERS) return `A zone has at most ${MAX_CORNERS} corners.`;
  if (isFlat(points)) return `The corners of ${name} lie on one line.`;
  return crossesItself(points) ? `The edges of ${name} cross.` : "";
}

// The user has made `shapes` of `before`. These are the same changes, made to `after`.
export function rebased(shapes, before, after) {
  const kept = shapes.flatMap((shape) => {
    const [old, newer] = [namesake(before, shape), namesake(after, shape)];
    if (isAmong(before, shape)) return newer ?? [];
    // Classes are changed only in the file.
    return newer && String(old?.classes) === String(shape.classes) ? { ...shape, classes: newer.classes } : shape;
  });
  return [...kept, ...after.filter((shape) => !namesake(before, shape) && !namesake(shapes, shape))];
}

// A camera's two keys in the configuration file. JSON is YAML too, and quotes any name rightly.
export function asYaml(shapes) {
  const list = (values) => `[${values.map((each) => (Array.isArray(each) ? list(each) : JSON.stringify(each))).join(", ")}]`;
  const value = (shape) => (shape.points ? `{points: ${list(shape.points)}, classes: ${list(shape.classes)}}` : list(shape));
  const entries = (named) => Object.entries(named).map(([name, shape]) => `\n      ${JSON.stringify(name)}: ${value(shape)}`);
  return Object.entries(byName(shapes)).map(([key, named]) => `    ${key}:${entries(named).join("") || " {}"}\n`).join("");
}
