// Requests to the server, and a heartbeat that keeps `link` and `models` true.

import { NOTHING_FOUND, chosenModel, configure, state, update } from "./state.js";

const HEARTBEAT_MS = 1000;
export const PATIENCE_MS = 3000;

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const apiKey = () => sessionStorage.getItem("lookonce-key") ?? "";

// Aborted when the link goes down, which ends whatever is waiting for the server.
let link = new AbortController();
export const whileLinked = () => link.signal;

// `status` is that of an HTTP reply, or 503 for anything that a later try may cure.
export class Fault extends Error {
  constructor(message, status = 503) {
    super(message);
    this.status = status;
  }
}

export async function request(path, options) {
  // A header holds bytes, which fetch takes as one character each.
  const headers = { "X-API-Key": String.fromCharCode(...new TextEncoder().encode(apiKey())) };
  const response = await fetch(path, { headers, signal: link.signal, ...options }).catch(() => {
    throw new Fault("The server does not answer. Check that it is running; this page keeps trying.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  if (detail) throw new Fault(`The server says: ${detail}.`, response.status);
  throw new Fault(`A proxy in front of the server answered ${response.status}. Check its settings.`, response.status);
}

export function offerKey(key) {
  sessionStorage.setItem("lookonce-key", key.trim());
  update({ link: { kind: "connecting" } });
  beat();
}

export async function keepLinked() {
  for (; ; await sleep(HEARTBEAT_MS)) {
    if (state.link.kind !== "locked" && !document.hidden) await beat();
  }
}

async function beat() {
  try {
    const ask = (path) => request(path, { signal: AbortSignal.timeout(PATIENCE_MS), cache: "no-store" });
    const revision = (await ask("healthz")).headers.get("X-Models-Revision");
    if (revision !== state.revision || state.link.kind !== "open") takeModels((await (await ask("models")).json()).models);
    update({ revision });
    if (state.link.kind !== "open") update({ link: { kind: "open" } });
  } catch (fault) {
    link.abort();
    link = new AbortController();
    const lost = fault.status === 401 ? { kind: "locked", wasWrong: apiKey() !== "" } : { kind: "down", fault: fault.message };
    update({ link: lost, answerFault: "", ...NOTHING_FOUND });
  }
}

// The user's choices stay wherever they still apply.
function takeModels(models) {
  if (JSON.stringify(models) === JSON.stringify(state.models)) return;
  update({ models });
  chooseModel((chosenModel(state) ?? models[0]).name);
}

export function chooseModel(model) {
  const { labels } = state.models.find(({ name }) => name === model);
  configure({ model, classes: state.settings.classes.filter((label) => labels.includes(label)) });
}
