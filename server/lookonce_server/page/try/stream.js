// A WebSocket that is open only while frames are being sent, one at a time.

import { Fault, apiKey, unlessDown, whileLinked } from "../server.js";

const IDLE_MS = 2000;
const MIN_PATIENCE_MS = 4000;
const REFUSED = `The server answers, but not on a WebSocket. A proxy must pass on the Upgrade and Host
  headers; or start the server with --allow-origin ${location.origin}.`;

export class Stream {
  #socket = null;
  #sent = "";
  #idle = 0;
  #patience = MIN_PATIENCE_MS;
  #settle = () => {};

  // Resolves with the frame's result, or rejects with a Fault.
  async detect(file, options) {
    clearTimeout(this.#idle);
    try {
      if (!this.#socket) await this.#waitFor(() => this.#open());
      const reply = await this.#waitFor(() => this.#send(file, JSON.stringify(options)));
      this.#idle = setTimeout(() => this.close(), IDLE_MS);
      return reply;
    } catch (fault) {
      this.close();
      throw fault;
    }
  }

  // The server then forgets this stream's tracks and counts.
  close() {
    if (this.#socket) Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    [this.#socket, this.#sent] = [null, ""];
    this.#settle(new Fault("The stream was closed. Trying again."));
  }

  #open() {
    const url = new URL("stream", location.href.replace(/^http/, "ws").replace(/#.*/, ""));
    if (apiKey()) url.searchParams.set("api_key", apiKey());
    const socket = (this.#socket = new WebSocket(url));
    socket.onclose = () => this.#settle(unlessDown(REFUSED));
    socket.onopen = () => {
      socket.onclose = () => this.close();
      this.#settle();
    };
    socket.onmessage = ({ data }) => this.#settle(outcomeOf(JSON.parse(data)));
  }

  #send(file, options) {
    if (options !== this.#sent) this.#socket.send((this.#sent = options));
    this.#socket.send(file);
  }

  // A link can fall silent without closing. A model can also be slow, so each wait that runs out is doubled.
  async #waitFor(start) {
    const [began, signal] = [performance.now(), AbortSignal.any([whileLinked(), AbortSignal.timeout(this.#patience)])];
    const outcome = await new Promise((resolve) => {
      this.#settle = resolve;
      signal.onabort = () => resolve(new Fault("The server has stopped answering frames. Connecting again."));
      start();
    });
    signal.onabort = null;
    if (outcome) this.#patience = Math.max(MIN_PATIENCE_MS, 2 * (performance.now() - began));
    if (outcome instanceof Fault) throw outcome;
    return outcome;
  }
}

function outcomeOf(reply) {
  if (!reply.detail) return reply;
  const advice = reply.detail.includes("open streams") ? " Close another stream, or raise --max-streams." : "";
  return new Fault(`The server says: ${reply.detail}.${advice}`, reply.status);
}
