// Bars for `in` and `out`. The share of a period that was not watched is hatched, so that it cannot be taken for a quiet time.

import { byId } from "../dom.js";
import { inAndOut, number } from "../words.js";
import { shareInWords } from "./counts.js";
import { MILLISECONDS_IN, clockOf, clocksChangeIn, dayOf, offsetOf, wallTimeOf, weekdayOf } from "./times.js";

const MARGIN = { top: 10, bottom: 24, left: 44 };
const PIXELS_FOR_A_LABEL = 60;
const WIDEST_BAR = 28;
// How many periods lie between labels: the first of these that leaves room.
const LABEL_STEPS = { minute: [5, 10, 15, 30], hour: [1, 2, 3, 6, 12, 24, 48, 120, 240], day: [1, 2, 3, 5, 7, 10] };

const chart = byId("chart");
// Each has `start`, `in`, `out` and `watched`.
let periods = [];
let by = "hour";
let pointedAt = -1;

export function showChart(newPeriods, newBy) {
  if (newBy !== by || newPeriods.length < periods.length) pointedAt = -1;
  [periods, by] = [newPeriods, newBy];
  draw();
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A day's hours keep their places as the day goes on.
const slotWidth = () => (chart.clientWidth - MARGIN.left) / Math.max(periods.length, by === "hour" ? 24 : 1);

// An even, round number that no count is above.
function ceilingOf(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most / 2, 1)));
  return 2 * unit * Math.max(Math.ceil(most / 2 / unit), 1);
}

function draw() {
  if (!chart.clientWidth) return;
  const [slot, floor] = [slotWidth(), chart.clientHeight - MARGIN.bottom];
  const ceiling = ceilingOf(Math.max(0, ...periods.flatMap((each) => [each.in, each.out])));
  const heightOf = (share) => share * (floor - MARGIN.top);
  const column = (kind, x, width, share) => shape("rect", { class: kind, x, width, y: floor - heightOf(share), height: heightOf(share) });
  const leftOf = (index) => MARGIN.left + index * slot;

  const scale = [0, 0.5, 1].flatMap((share) => {
    const y = floor - heightOf(share);
    return [shape("line", { x1: MARGIN.left, x2: "100%", y1: y, y2: y }), shape("text", { class: "count", x: MARGIN.left - 8, y }, number(share * ceiling))];
  });
  const width = Math.min(0.4 * slot, WIDEST_BAR);
  const bars = periods.flatMap((period, index) => [
    period.watched < 1 && column("unwatched", leftOf(index + period.watched / 2), slot * (1 - period.watched), 1),
    index === pointedAt && column("pointed", leftOf(index), slot, 1),
    period.in && column("in", leftOf(index + 0.5) - width, width, period.in / ceiling),
    period.out && column("out", leftOf(index + 0.5), width, period.out / ceiling),
  ]);
  const step = LABEL_STEPS[by].find((each) => each * slot >= PIXELS_FOR_A_LABEL) ?? periods.length;
  const isOneDay = by === "minute" || (by === "hour" && periods.length <= 25);
  // Counted on the clock, which skips or repeats an hour twice a year.
  const sinceFirstMidnight = ({ start }) => Math.floor((wallTimeOf(start) - Date.parse(periods[0].start.slice(0, 10))) / MILLISECONDS_IN[by]);
  const labels = periods.map(sinceFirstMidnight).map((count, index, counts) => {
    const [{ start }, x] = [periods[index], leftOf(index + 0.5)];
    const hasRoom = count % step === 0 && count !== counts[index - 1] && x + PIXELS_FOR_A_LABEL / 3 < chart.clientWidth;
    const isTime = isOneDay || (by === "hour" && count % 24);
    return hasRoom && shape("text", { class: "time", x, y: floor + 16 }, isTime ? clockOf(start) : dayOf(start));
  });
  byId("plot").replaceChildren(...scale, ...[...bars, ...labels].filter(Boolean));
  byId("reading").textContent = periods[pointedAt] ? inWords(periods[pointedAt]) : "";
}

function inWords(period) {
  const clock = `${clockOf(period.start)}${clocksChangeIn(periods) ? ` (UTC${offsetOf(period.start)})` : ""}`;
  const when = `${weekdayOf(period.start)}${by === "day" ? "" : `, the ${by} from ${clock}`}`;
  if (!(period.watched || period.in || period.out)) return `${when}: not watched`;
  return `${when}: ${inAndOut(period)}${period.watched < 1 ? `, ${shareInWords(period.watched)} watched` : ""}`;
}

function pointAt(index) {
  pointedAt = Math.min(Math.max(index, 0), periods.length - 1);
  draw();
}

chart.onpointerdown = chart.onpointermove = ({ clientX }) => pointAt(Math.floor((clientX - chart.getBoundingClientRect().left - MARGIN.left) / slotWidth()));
chart.onkeydown = ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) pointAt(pointedAt < 0 ? Infinity : pointedAt + step);
};
new ResizeObserver(draw).observe(chart);
