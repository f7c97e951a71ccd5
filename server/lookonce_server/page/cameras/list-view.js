// A card for each camera, and the notice that all of the view shares.

import { addressOf } from "../address.js";
import { byId, copyOf, keepChildren, partsOf, row, say } from "../dom.js";
import { paint } from "../painting.js";
import { server } from "../server.js";
import { listOf } from "../shapes/shapes.js";
import { capitalised, plural } from "../words.js";
import { today, todayInWords, watchedToday } from "./counts.js";
import { hasLivePicture, pictureOf } from "./pictures.js";
import { cameras, isFresh, isListOpen, listing, state, statusOf, update, watch } from "./state.js";
import { clockOf, momentOf, timezone } from "./times.js";

const SHAPES_ON_A_CARD = 2;

const sight = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    state.inSight[isIntersecting ? "add" : "delete"](target.dataset.key);
    paintCard(target);
  }
});

watch(() => [isListOpen()], (isOpen) => (byId("list").hidden = !isOpen));

watch(
  ({ now }) => [server.link.fault || listing.fault, listing.value, now],
  (fault, value) => {
    const age = value && !isFresh(listing) ? `What you see is from ${momentOf(listing.at)}.` : "";
    const notices = [
      `${fault || (age && "Waiting for the server.")} ${age}`.trim(),
      value?.store_fault && `${capitalised(value.store_fault)}.`,
      value?.config_fault && `The configuration file was refused, and the one before it is still in use: ${value.config_fault}.`,
    ];
    say(byId("cameras-notice"), notices.filter(Boolean).join("\n"));
  },
);

watch(
  ({ search, now }) => [isListOpen() && listing.value, search.trim().toLowerCase(), today.value, now, server.link],
  (value, search) => {
    if (!value) return;
    const matches = (camera) => camera.name.toLowerCase().includes(search) || statusOf(camera).kind === search;
    const found = cameras().filter(matches);
    keepChildren(byId("cards"), found.map(({ name }) => name), (index) => newCard(found[index])).forEach((card, index) => fill(card, found[index]));
    const tally = (kind) => cameras().filter((camera) => statusOf(camera).kind === kind).length;
    const troubles = ["down", "slow"].filter(tally).map((kind) => `${tally(kind)} ${kind}`);
    say(byId("list-title"), [plural(cameras().length, "camera"), ...troubles].join(", "));
    const period = today.value ? `Counts are for today, 00:00 to ${clockOf(today.at)} (${timezone()}).` : "";
    say(byId("list-period"), `${period} ${today.fault}`.trim());
    say(byId("no-cards"), found.length ? "" : cameras().length ? "No camera matches." : "Add cameras to the server's configuration file, and they appear here.");
  },
);

watch(({ pictures }) => [isListOpen() && pictures], (pictures) => pictures && [...byId("cards").children].forEach(paintCard));

function newCard({ name }) {
  const card = copyOf("card");
  Object.assign(partsOf(card).name, { textContent: name, href: addressOf(name) });
  sight.observe(card);
  return card;
}

function fill(card, camera) {
  const { status, reason, counts, period } = partsOf(card);
  const [now, shapes] = [statusOf(camera), listOf(camera.shapes).toSorted((a, b) => a.kind.localeCompare(b.kind))];
  const shown = shapes.slice(0, SHAPES_ON_A_CARD);
  status.dataset.state = now.kind;
  say(status, now.word);
  say(reason, now.reason && capitalised(now.reason));
  counts.replaceChildren(...shown.map((shape) => row(shape.name, todayInWords(camera.name, shape))));
  const notes = [watchedToday(camera.name, shown), shapes.length > shown.length && `${shapes.length - shown.length} more`];
  say(period, shapes.length ? notes.filter(Boolean).join(" · ") : "No zones or lines yet");
  paintCard(card);
}

function paintCard(card) {
  const camera = state.inSight.has(card.dataset.key) && cameras().find(({ name }) => name === card.dataset.key);
  if (!camera) return;
  card.classList.toggle("stopped", !hasLivePicture(camera));
  const [{ canvas, missing }, image] = [partsOf(card), pictureOf(camera.name)?.image];
  missing.hidden = Boolean(image);
  paint(canvas, { image, shapes: listOf(camera.shapes), hasNames: false });
}

byId("camera-search").oninput = ({ target }) => update({ search: target.value });
