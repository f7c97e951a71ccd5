// Requests to the server, and a heartbeat that keeps `link` and `models` true.

import { createStore } from "./store.js";

const HEARTBEAT_MS = 1000;
const SLOW_MS = 3000;
const PATIENCE_MS = 20_000;
// A reply's date can be as old as the wait for it, so a smaller difference between the clocks says nothing.
const LEAST_SKEW_MS = 30_000;
const NO_ANSWER = "The server does not answer. Check that it is running; this page keeps trying.";
// What a proxy says when the server behind it is gone.
const BAD_GATEWAY = [502, 503, 504];

const { state: server, update } = createStore({
  // `kind` is connecting, open, down or locked. A locked server wants a key.
  link: { kind: "connecting" },
  isSlow: false,
  models: [],
  // It changes with the models.
  revision: "",
  // How far its clock is ahead of this device's, in milliseconds.
  skew: 0,
});

export { server };
export const isLinked = () => server.link.kind === "open";
export const serverTime = () => Date.now() + server.skew;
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

// For a request that is not tried again, and whose fault stays on the page after the server is back.
export const whyItFailed = ({ message }) => (message === NO_ANSWER ? "The server did not answer." : message);

export const asBlob = (response) => response.blob();
export const asBitmap = async (response) => createImageBitmap(await response.blob());

// A list stands for a parameter that is repeated.
export function withQuery(path, values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return `${path}?${new URLSearchParams(pairs)}`;
}

// Takes the options of fetch. Resolves with what `read` makes of the reply, or rejects with a Fault.
export async function request(path, { read = (response) => response.json(), signal = link.signal, headers, ...options } = {}) {
  // A header holds bytes, which fetch takes as one character each.
  headers = { ...headers, "X-API-Key": String.fromCharCode(...new TextEncoder().encode(apiKey())) };
  signal = AbortSignal.any([signal, link.signal]);
  try {
    const response = await fetch(path, { headers, signal, cache: "no-store", ...options });
    if (response.ok) return await read(response);
    if (response.status === 401) lose({ kind: "locked", wasWrong: apiKey() !== "" });
    throw await faultIn(response);
  } catch (error) {
    if (error instanceof Fault) throw error;
    throw options.body && !signal.aborted ? await unlessDown("The server answers, but the upload broke off.") : new Fault(NO_ANSWER);
  }
}

async function faultIn(response) {
  const { detail } = await response.json().catch(() => ({}));
  if (detail) return new Fault(`The server says: ${detail}.`, response.status);
  if (BAD_GATEWAY.includes(response.status)) return new Fault(NO_ANSWER);
  return new Fault(`A proxy in front of the server answered ${response.status}. Check its settings.`, response.status);
}

// A browser does not say why a connection failed. This is a Fault with `message` only if the server is there.
export const unlessDown = (message) => request("healthz").then(() => new Fault(message), (fault) => fault);

export function offerKey(key) {
  sessionStorage.setItem("lookonce-key", key.trim());
  update({ link: { kind: "connecting" } });
  beat();
}

export async function keepLinked() {
  for (; ; await sleep(HEARTBEAT_MS)) {
    if (server.link.kind !== "locked" && !document.hidden) await beat();
  }
}

async function beat() {
  const [signal, began] = [AbortSignal.timeout(PATIENCE_MS), performance.now()];
  const slow = setTimeout(() => update({ isSlow: true }), SLOW_MS);
  try {
    const headers = await request("healthz", { signal, read: (response) => response.headers });
    const [revision, skew] = [headers.get("X-Models-Revision"), Date.parse(headers.get("Date")) - Date.now()];
    if (Math.abs(skew - server.skew) > LEAST_SKEW_MS) update({ skew });
    const { models } = revision === server.revision && isLinked() ? server : await request("models", { signal });
    if (JSON.stringify(models) !== JSON.stringify(server.models)) update({ models });
    update({ revision, isSlow: performance.now() - began > SLOW_MS });
    if (!isLinked()) update({ link: { kind: "open" } });
  } catch (fault) {
    if (server.link.kind !== "locked") lose({ kind: "down", fault: fault.message });
  }
  clearTimeout(slow);
}

function lose(how) {
  link.abort();
  link = new AbortController();
  update({ link: how });
}
