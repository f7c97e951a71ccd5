// A card for each of the server's cameras.

import { switchTo } from "./detecting.js";
import { byId, countRows, eventRows, say } from "./dom.js";
import { paint } from "./painting.js";
import { chooseModel } from "./server.js";
import { ServerCamera } from "./sources.js";
import { configure, state, watch } from "./state.js";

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
      const slow = camera.slow ? `Slow: ${camera.fps} looks a second, so it may miss crossings` : "";
      say(card.querySelector(".fault"), camera.up ? slow : `Down: ${camera.detail ?? "connecting"}`);
      card.querySelector(".counts").replaceChildren(...countRows(camera.up ? camera : { lines: camera.lines }));
      card.querySelector(".events").replaceChildren(...eventRows(camera.events));
    }),
);

function newCard(name) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  card.querySelector("h3").textContent = name;
  card.querySelector("button").ariaLabel = `Show ${name} on the stage`;
  card.querySelector("button").onclick = () => {
    // What the user then draws is counted with the camera's own settings.
    const { model, confidence, classes, tiles } = state.cameras.find((camera) => camera.name === name).options;
    configure({ confidence, classes, tiles: Boolean(tiles), track: true, zones: {}, lines: {} });
    chooseModel((state.models.find((each) => each.name === model) ?? state.models[0]).name);
    switchTo(() => new ServerCamera(name), name);
    byId("stage").scrollIntoView({ block: "nearest" });
  };
  return card;
}
