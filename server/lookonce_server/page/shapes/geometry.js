// Questions about polygons. A point is [x, y].

const TINY = 1e-9;

// Which side of the line from a to b the point is on: 1, -1, or 0 if it is on the line.
function sideOf([x, y], [[ax, ay], [bx, by]]) {
  const area = (bx - ax) * (y - ay) - (by - ay) * (x - ax);
  return Math.abs(area) < TINY ? 0 : Math.sign(area);
}

const edgesOf = (corners) => corners.map((corner, index) => [corners.at(index - 1), corner]);
const straddles = ([a, b], edge) => sideOf(a, edge) * sideOf(b, edge) < 0;

export const isFlat = (corners) => edgesOf(corners).every((edge) => corners.every((corner) => !sideOf(corner, edge)));

export function crossesItself(corners) {
  const edges = edgesOf(corners);
  return edges.some((one) => edges.some((other) => straddles(one, other) && straddles(other, one)));
}

// A ray from a point inside meets an odd number of edges.
export function contains(corners, [x, y]) {
  const met = edgesOf(corners).filter(([[ax, ay], [bx, by]]) => ay > y !== by > y && x < ax + ((y - ay) * (bx - ax)) / (by - ay));
  return met.length % 2 === 1;
}
