// The open camera's counts over a period: by class, as a chart, and as CSV.

import { address } from "../address.js";
import { byId, element, offer, say } from "../dom.js";
import { asBlob, request, serverTime, whyItFailed, withQuery } from "../server.js";
import { listOf } from "../shapes/shapes.js";
import { createStore } from "../store.js";
import { number } from "../words.js";
import { showChart } from "./chart.js";
import { shareInWords, sumOf } from "./counts.js";
import { poll } from "./polling.js";
import { openCamera } from "./state.js";
import { MILLISECONDS_IN, clockOf, clocksChangeIn, daysAgo, timezone, weekdayOf } from "./times.js";

const [OFTEN_MS, SELDOM_MS] = [2000, 15_000];
const anHourAgo = () => new Date(serverTime() - MILLISECONDS_IN.hour).toISOString();

// The first of `steps` is the usual one.
const PERIODS = {
  hour: { steps: ["minute"], pause: OFTEN_MS, range: () => ({ from: anHourAgo() }) },
  today: { steps: ["hour"], pause: OFTEN_MS, range: () => ({ from: daysAgo(0) }) },
  yesterday: { steps: ["hour"], pause: SELDOM_MS, range: () => ({ from: daysAgo(1), to: daysAgo(0) }) },
  week: { steps: ["day", "hour"], pause: SELDOM_MS, range: () => ({ from: daysAgo(6) }) },
  month: { steps: ["day", "hour"], pause: SELDOM_MS, range: () => ({ from: daysAgo(29) }) },
};

// `region` and `label` are the chart's.
const { state: chosen, update, watch } = createStore({ period: "today", by: "hour", region: "", label: "", csvFault: "" });

const query = () => ({ camera: address.camera, by: chosen.by, tz: timezone(), ...PERIODS[chosen.period].range() });
const report = poll(
  () => [openCamera()?.name, chosen.period, chosen.by, timezone()],
  () => ({ path: withQuery("counts", query()), pause: PERIODS[chosen.period].pause }),
);

const regionOf = ({ kind, region }) => `${region} (${kind})`;
const labelsIn = (rows) => [...new Set(rows.map(({ label }) => label))].filter(Boolean).toSorted();

watch(
  ({ period, by }) => [period, by],
  (period, by) => {
    for (const button of byId("periods").children) button.ariaPressed = button.value === period;
    offer(byId("chart-step"), PERIODS[period].steps.map((step) => [step, `By ${step}`]));
    Object.assign(byId("chart-step"), { value: by, hidden: PERIODS[period].steps.length < 2 });
  },
);

watch(() => [address.camera], () => update({ csvFault: "" }));
watch(() => [report.fault || chosen.csvFault], (fault) => say(byId("counts-fault"), fault));

watch(
  ({ region, label }) => [report.value, region, label],
  (value) => {
    const rows = value?.rows ?? [];
    byId("report").hidden = !rows.length;
    byId("csv").disabled = !rows.length;
    say(byId("period"), rows.length ? periodInWords(rows) : value ? whyEmpty() : "Loading…");
    if (!rows.length) return;
    const regions = new Map([...Map.groupBy(rows, regionOf)].toSorted(([, [a]], [, [b]]) => a.kind.localeCompare(b.kind)));
    byId("totals").replaceChildren(...[...regions].flatMap(tableRows));
    const inRegion = regions.get(offer(byId("chart-region"), [...regions.keys()].map((name) => [name, name])));
    const label = offer(byId("chart-label"), [["", "All classes"], ...labelsIn(inRegion).map((each) => [each, each])]);
    const bar = ([start, within]) => ({ start, watched: within[0].watched, ...sumOf(within.filter((row) => !label || row.label === label)) });
    showChart([...Map.groupBy(inRegion, ({ start }) => start)].map(bar), value.by);
  },
);

const whyEmpty = () => (listOf(openCamera().shapes).length ? "No counts are stored." : "Nothing is counted until the camera has a zone or a line.");

function periodInWords(rows) {
  const [[{ start }], day] = [rows, weekdayOf(report.at)];
  const end = query().to ? "24:00" : `${day === weekdayOf(start) ? "" : `${day}, `}${clockOf(report.at)}`;
  return `${weekdayOf(start)}, ${clockOf(start)} to ${end} (${timezone()})${clocksChangeIn(rows) ? ", across a change of the clocks" : ""}`;
}

// Of one region. Each period lasts until the next begins, and the last may still be under way.
function watchedIn(rows) {
  const shares = new Map(rows.map(({ start, watched }) => [Date.parse(start), watched]));
  const starts = [...shares.keys()];
  const end = query().to ? 2 * starts.at(-1) - starts.at(-2) : Math.max(report.at, starts.at(-1) + 1);
  return starts.reduce((sum, start, index) => sum + shares.get(start) * ((starts[index + 1] ?? end) - start), 0) / (end - starts[0]);
}

// A region's sum, and under it each class, if it has several.
function tableRows([region, rows]) {
  const [labels, watched] = [labelsIn(rows), watchedIn(rows)];
  const line = (title, label, within) => {
    const counts = Object.values(sumOf(within)).map((count) => (watched || labels.length ? number(count) : "–"));
    const cells = [label, ...counts, title && shareInWords(watched)];
    return element("tr", { className: title ? "sum" : "" }, element("th", { scope: "row" }, title), ...cells.map((cell) => element("td", {}, cell)));
  };
  const classes = labels.length > 1 ? labels.map((label) => line("", label, rows.filter((row) => row.label === label))) : [];
  return [line(region, classes.length ? "all" : (labels[0] ?? "–"), rows), ...classes];
}

// Through fetch, so that the key is in no address.
async function download() {
  const asked = query();
  try {
    const href = URL.createObjectURL(await request(withQuery("counts.csv", asked), { read: asBlob }));
    element("a", { href, download: `${asked.camera}-${asked.from.slice(0, 10)}-by-${asked.by}.csv` }).click();
    URL.revokeObjectURL(href);
    update({ csvFault: "" });
  } catch (fault) {
    update({ csvFault: `Not downloaded. ${whyItFailed(fault)}` });
  }
}

for (const button of byId("periods").children) button.onclick = () => update({ period: button.value, by: PERIODS[button.value].steps[0], csvFault: "" });
byId("chart-step").oninput = ({ target }) => update({ by: target.value });
byId("chart-region").oninput = ({ target }) => update({ region: target.value });
byId("chart-label").oninput = ({ target }) => update({ label: target.value });
byId("csv").onclick = download;
