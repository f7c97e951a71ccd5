// Which view is open: `#try`, `#cameras` or `#cameras/NAME`.

import { createStore } from "./store.js";

const { state: address, update } = createStore({ view: "", camera: "", hasCameras: false });
export { address };

// The view of an address that names none. It is known once the server has listed its cameras.
let home = "";
let mayLeave = () => true;

export const addressOf = (camera) => `#cameras/${encodeURIComponent(camera)}`;

export function noteCameras(hasCameras) {
  home ||= hasCameras ? "cameras" : "try";
  update({ hasCameras, view: address.view || home });
}

export function askBeforeLeaving(ask) {
  mayLeave = ask;
}

function read() {
  // Unlike decodeURIComponent, this takes any text.
  const [path = ""] = new URLSearchParams(location.hash.slice(1)).keys();
  const [view, camera = ""] = path.split("/");
  return view === "cameras" ? { view, camera } : { view: view === "try" ? view : home, camera: "" };
}

addEventListener("hashchange", ({ oldURL }) => (mayLeave() ? update(read()) : history.pushState(null, "", oldURL)));
update(read());
