// A card for each of the server's cameras.

import { switchTo } from "./detecting.js";
import { byId, countRows, eventRows, say } from "./dom.js";
import { paint } from "./painting.js";
import { ServerCamera } from "./sources.js";
import { configure, watch } from "./state.js";

watch(
  ({ cameras }) => [cameras.map(({ name }) => name).join(" ")],
  (names) => {
    byId("watched").hidden = !names;
    byId("cards").replaceChildren(...names.split(" ").filter(Boolean).map(newCard));
  },
);

watch(
  ({ cameras, snapshots }) => [cameras, snapshots],
  (cameras, snapshots) =>
    cameras.forEach((camera, index) => {
      const [card, snapshot] = [byId("cards").children[index], snapshots[camera.name]];
      paint(card.querySelector("canvas"), { image: snapshot?.image, result: snapshot?.camera, regions: camera.shapes });
      say(card.querySelector(".fault"), camera.up ? "" : `Down: ${camera.detail ?? "connecting"}`);
      card.querySelector(".counts").replaceChildren(...countRows(camera.up ? camera : { lines: camera.lines }));
      card.querySelector(".events").replaceChildren(...eventRows(camera.events));
    }),
);

function newCard(name) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  card.querySelector("h3").textContent = name;
  card.querySelector("button").ariaLabel = `Show ${name} on the stage`;
  card.querySelector("button").onclick = () => {
    configure({ zones: {}, lines: {} });
    switchTo(() => new ServerCamera(name), name);
    byId("stage").scrollIntoView({ block: "nearest" });
  };
  return card;
}
