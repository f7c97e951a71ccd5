// The tabs, the server's status, and the question for its key.

import { address } from "./address.js";
import { byId, say } from "./dom.js";
import { offerKey, server } from "./server.js";
import { watch } from "./store.js";

const STATUSES = { connecting: "Connecting", open: "Connected", slow: "Slow to answer", down: "Reconnecting", locked: "Needs a key" };

watch(
  () => [address.view, address.camera],
  (view, camera) => {
    byId("try").hidden = view !== "try";
    byId("cameras").hidden = view !== "cameras";
    for (const tab of byId("tabs").children) tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
    document.title = camera ? `${camera} – lookonce` : "lookonce";
    scrollTo(0, 0);
  },
);

watch(() => [address.hasCameras || address.view === "cameras"], (hasTabs) => (byId("tabs").hidden = !hasTabs));

watch(
  () => [server.link.kind === "open" && server.isSlow ? "slow" : server.link.kind],
  (kind) => {
    byId("status").dataset.state = kind;
    say(byId("status"), STATUSES[kind]);
  },
);

watch(
  () => [server.link.kind === "locked", server.link.wasWrong],
  (isLocked, wasWrong) => {
    if (!isLocked) return byId("key-dialog").close();
    say(byId("key-hint"), wasWrong ? "That key was not accepted." : "It is kept until you close this tab.");
    byId("key").value = "";
    byId("key-dialog").showModal();
  },
);
byId("key-dialog").onsubmit = () => offerKey(byId("key").value);
byId("key-dialog").onclose = () => server.link.kind === "locked" && byId("key-dialog").showModal();
