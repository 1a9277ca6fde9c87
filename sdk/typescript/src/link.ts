import { Worker as Thread } from "node:worker_threads";
import { messageOf, Stopped, WorkerError } from "./errors.js";
import { decode } from "./json.js";
import { onAbort } from "./signals.js";
import { type Call, failed, type FromThread, gate, type Reply, type Settings, type ToThread } from "./thread/messages.js";
import { source } from "./thread/source.js";
import { refusal, type Transport } from "./transport.js";
import type { Answer, Wire } from "./types.js";

export type Claimed<P> = Answer<Wire["ClaimResult"], P>["jobs"][number];

/** A claimed job. It may be run only if `take` returns true; otherwise the thread has handed it back. */
export interface Offer<P> {
  job: Claimed<P>;
  take: () => boolean;
}

interface Listeners {
  onStop: (token: string, reason: Stopped) => void;
  onTrouble: (error: unknown) => void;
  onDeath: (error: WorkerError) => void;
}

interface Replied {
  reply: Reply;
  gates?: Int32Array | undefined;
}

const probe: Call = { path: "v1/time", timeout: 5000 };

/** A worker's end of its thread, which lives for one run. */
export class Link {
  readonly #thread: Thread;
  readonly #waiting = new Map<number, (replied: Replied) => void>();
  /** The calls that are being made for the thread. */
  readonly #relayed = new Map<number, AbortController>();
  #relaying: boolean;
  #lastId = 0;
  #ended = false;

  constructor(
    private readonly transport: Transport,
    settings: Omit<Settings, "route">,
    private readonly listeners: Listeners,
  ) {
    const workerData: Settings = { ...settings, route: transport.route() };
    this.#relaying = !workerData.route;
    try {
      // The program's loaders and preloaded modules are of no use in the thread, and some fail there.
      this.#thread = new Thread(source, { eval: true, workerData, execArgv: [], env: { ...process.env, NODE_OPTIONS: "" } });
    } catch (cause) {
      throw new WorkerError(`the thread for heartbeats cannot start: ${messageOf(cause)}`, { cause });
    }
    this.#thread.on("message", (message: FromThread) => this.#receive(message));
    this.#thread.on("error", (error) => this.#die(error));
    this.#thread.on("exit", (code) => this.#die(new Error(`its exit code was ${code}`)));
  }

  /** Finds the way to the server, and reports whether the thread can take it alone. It rejects if there is none. */
  async connect(signal: AbortSignal): Promise<boolean> {
    const threadReaches = async () => !this.#relaying && (await this.#ask(probe, signal)).reply.status === 200;
    if (await threadReaches()) return true;
    await this.transport.once(probe.path, { signal });
    // The server may have just come up. If not, the global fetch has settings that the thread lacks.
    if (await threadReaches()) return true;
    signal.throwIfAborted();
    this.#relaying = true;
    this.#tell({ type: "relayAll" });
    return false;
  }

  /** The thread holds each job's lease from the server's answer until `release`. It may give jobs even after an abort. */
  async claim<P>(body: string, timeout: number, signal: AbortSignal): Promise<Offer<P>[]> {
    const { reply, gates } = await this.#ask({ path: "v1/claim", body, timeout }, signal);
    const { jobs } = await this.#read<{ jobs: Claimed<P>[] }>(reply);
    const take = (i: number) => gates !== undefined && Atomics.compareExchange(gates, i, gate.open, gate.started) === gate.open;
    return jobs.map((job, i) => ({ job, take: () => take(i) }));
  }

  /** A result still reaches the server if the thread has died. */
  async finish(body: string, timeout: number, signal: AbortSignal): Promise<Wire["FinishResult"]> {
    const call = { path: "v1/finish", body, timeout };
    if (this.#ended) return this.transport.once(call.path, { body, timeout, signal });
    return this.#read((await this.#ask(call, signal)).reply);
  }

  release(token: string): void {
    this.#tell({ type: "release", token });
  }

  async close(): Promise<void> {
    this.#end();
    await this.#thread.terminate();
  }

  #tell(message: ToThread): void {
    if (!this.#ended) this.#thread.postMessage(message);
  }

  /** The thread keeps the time limit, since a timer here would fire after a blocked loop even if the answer had come. */
  #ask(call: Call, signal: AbortSignal): Promise<Replied> {
    if (this.#ended || signal.aborted) return Promise.resolve({ reply: { message: "the worker has stopped" } });
    const id = ++this.#lastId;
    const stopListening = onAbort(signal, () => this.#tell({ type: "abort", id }));
    this.#tell({ type: "call", id, call });
    return new Promise<Replied>((resolve) => this.#waiting.set(id, resolve)).finally(() => {
      this.#waiting.delete(id);
      stopListening();
    });
  }

  async #read<T>(reply: Reply): Promise<T> {
    try {
      if (reply.status === undefined) throw Object.assign(new Error(reply.message), { code: reply.code });
      if (reply.status !== 200) throw await refusal(new Response(reply.text || null, reply));
      return decode(reply.text) as T;
    } catch (error) {
      throw this.transport.failure(error);
    }
  }

  #receive(message: FromThread): void {
    if (this.#ended) return;
    switch (message.type) {
      case "reply":
        this.#waiting.get(message.id)?.(message);
        break;
      case "stop":
        this.listeners.onStop(message.token, new Stopped(message.why));
        break;
      case "trouble":
        this.#read(message.reply).catch(this.listeners.onTrouble);
        break;
      case "ping":
        this.#tell({ type: "pong" });
        break;
      case "call":
        void this.#relay(message.id, message.call);
        break;
      case "abort":
        this.#relayed.get(message.id)?.abort();
        break;
    }
  }

  async #relay(id: number, { path, body }: Call): Promise<void> {
    const controller = new AbortController();
    this.#relayed.set(id, controller);
    let reply: Reply;
    try {
      const response = await this.transport.send(this.transport.url(path), { body, signal: controller.signal });
      reply = { status: response.status, statusText: response.statusText, headers: [...response.headers], text: await response.text() };
    } catch (error) {
      reply = failed(error);
    }
    this.#relayed.delete(id);
    this.#tell({ type: "reply", id, reply });
  }

  #die(cause: unknown): void {
    if (this.#ended) return;
    this.#end();
    this.listeners.onDeath(new WorkerError(`the thread for heartbeats has died: ${messageOf(cause)}`, { cause }));
  }

  #end(): void {
    this.#ended = true;
    for (const controller of this.#relayed.values()) controller.abort();
    for (const resolve of this.#waiting.values()) resolve({ reply: { message: "the thread for heartbeats has ended" } });
  }
}
