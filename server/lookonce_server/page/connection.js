// The WebSocket to the server: one frame in flight, and a new socket whenever one closes.

const FIRST_WAIT = 250;
const LONGEST_WAIT = 4000;

export class Connection {
  #socket = null;
  #awaiting = null;
  #key = sessionStorage.getItem("lookonce-key") ?? "";
  #listener;

  // The listener has askForKey(wasWrong), opened(models), closed() and refused(reason).
  constructor(listener) {
    this.#listener = listener;
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  async keepOpen() {
    for (let wait = FIRST_WAIT; ; wait = Math.min(2 * wait, LONGEST_WAIT)) {
      const models = await this.#fetchModels().catch(() => null);
      if (models && (await this.#run(models)) > LONGEST_WAIT) wait = FIRST_WAIT;
      this.#listener.closed();
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }

  configure(settings) {
    if (this.isOpen) this.#socket.send(JSON.stringify(settings));
  }

  // Resolves with the reply, or with null if the socket closes first.
  detect(image) {
    if (!this.isOpen) return Promise.resolve(null);
    this.#socket.send(image);
    return new Promise((resolve) => (this.#awaiting = resolve));
  }

  // A refused WebSocket tells a page nothing, so this request is what discovers a wrong key.
  async #fetchModels() {
    for (;;) {
      // A header holds bytes, which fetch takes as one character each.
      const bytes = String.fromCharCode(...new TextEncoder().encode(this.#key));
      const response = await fetch("models", { headers: { "X-API-Key": bytes } });
      if (response.status !== 401) return (await response.json()).models;
      this.#key = await this.#listener.askForKey(this.#key !== "");
      sessionStorage.setItem("lookonce-key", this.#key);
    }
  }

  // Resolves, with the socket's age in milliseconds, when it closes.
  #run(models) {
    const url = new URL("stream", location.href.replace(/^http/, "ws"));
    if (this.#key) url.searchParams.set("api_key", this.#key);
    const began = performance.now();
    this.#socket = new WebSocket(url);
    this.#socket.onopen = () => this.#listener.opened(models);
    this.#socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      if ("frame" in reply) this.#awaiting(reply);
      else this.#listener.refused(reply.detail);
    };
    return new Promise((resolve) => {
      this.#socket.onclose = () => {
        this.#awaiting?.(null);
        resolve(performance.now() - began);
      };
    });
  }
}
