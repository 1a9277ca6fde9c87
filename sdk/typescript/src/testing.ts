import { clientParts, Unless } from "./client.js";
import { brand, UnlessError, UnreachableError } from "./errors.js";
import { encode } from "./json.js";
import { failureListeners } from "./reports.js";
import { ServerProcess } from "./test-process.js";
import { pause } from "./timers.js";
import { Transport } from "./transport.js";
import type { Answer, CallOptions, Duration, Time, Wire } from "./types.js";

export interface TestServerOptions {
  /** The kinds that workers handle. */
  pull?: readonly string[] | undefined;
  /** A URL for each kind that is delivered. */
  webhooks?: Record<string, string> | undefined;
  /** The path of the server's configuration file. */
  config?: string | undefined;
  /** A PostgreSQL database whose outbox is relayed, and whose outbox and inbox are emptied at each reset. */
  outboxUrl?: string | undefined;
  namespace?: string | undefined;
  /** Where the clock begins. The default is noon UTC on 1 January 2030. */
  start?: Time | undefined;
  /** The server sees none of this process's UNLESS_* variables, but only those that are given here. */
  env?: Record<string, string> | undefined;
  /** Further arguments for `unless serve`. */
  flags?: readonly string[] | undefined;
}

export interface AdvanceOptions {
  /** Returns the failed attempts in place of throwing a HandlerError. */
  allowFailures?: boolean | undefined;
  /** How long the handlers of one moment may take in real time. The default is 30 seconds. */
  patience?: Duration | undefined;
}

export type AdvanceResult = Answer<Wire["AdvanceResult"]>;

/** Handlers, webhooks or outbox rows have failed while the clock moved. Its cause is the first error that a handler threw. */
export class HandlerError extends UnlessError {
  static {
    brand(this, "HandlerError");
  }
  override name = "HandlerError";

  constructor(
    readonly failures: AdvanceResult["failures"],
    options?: ErrorOptions,
  ) {
    const lines = failures.map((f) => `${f.kind} ${JSON.stringify(f.key)}, attempt ${f.attempt} at ${f.at}: ${f.error}`);
    super(["something failed (if the test means it to, give allowFailures):", ...lines].join("\n  "), options);
  }
}

interface Work {
  kind: string;
  stop: AbortController;
  running: Promise<void>;
}

/** The server bounds the wait at each moment of fake time, but an advance may have any number of those. */
const timeout = 3_600_000;
/** How many milliseconds a handler that is still running gets, once its test is over. */
const windDown = 1000;

function spellDuration(duration: Duration | undefined): string | undefined {
  return typeof duration === "number" ? `${Number(duration.toFixed(3))}ms` : duration;
}

function flagsOf({ pull = [], webhooks = {}, config, namespace, start, flags = [] }: TestServerOptions): string[] {
  const all = pull.map((kind) => `--pull=${kind}`);
  all.push(...Object.entries(webhooks).map(([kind, url]) => `--webhook=${kind}=${url}`));
  if (config !== undefined) all.push(`--config=${config}`);
  if (namespace !== undefined) all.push(`--namespace=${namespace}`);
  if (start !== undefined) all.push(`--fake-time-start=${typeof start === "string" ? start : start.toISOString()}`);
  return [...all, ...flags];
}

/** `unless serve --fake-time`, for any test runner. Call `reset` before each test. */
export class TestServer {
  /** A client of the server. */
  readonly client: Unless;
  readonly #process: ServerProcess;
  readonly #transport: Transport;
  readonly #works = new Set<Work>();
  /** The first error that a handler has thrown since the last advance. */
  #thrown: ErrorOptions | undefined;

  private constructor(
    process: ServerProcess,
    /** The server's address, which a reset does not change. */
    readonly url: string,
    { namespace, env, outboxUrl, flags }: TestServerOptions,
  ) {
    this.#process = process;
    this.#transport = new Transport({ url, token: env?.UNLESS_TOKEN, timeout });
    this.client = new Unless({ url, token: env?.UNLESS_TOKEN, namespace });
    const outbox = clientParts.get(this.client)?.outbox;
    const relays = outboxUrl ?? env?.UNLESS_OUTBOX_URL ?? flags?.find((flag) => flag.startsWith("--outbox-url-file"));
    if (outbox && !relays) outbox.refusal = "this test server would never see a command with tx: give it an outboxUrl";
  }

  /** Starts the program in UNLESS_BIN, or else the one on the PATH. It ends with this process at the latest. */
  static async start(options: TestServerOptions = {}): Promise<TestServer> {
    const env = { ...options.env };
    if (options.outboxUrl !== undefined) env.UNLESS_OUTBOX_URL = options.outboxUrl;
    const process = new ServerProcess(flagsOf(options), env);
    const server = new TestServer(process, await process.url, options);
    try {
      // Until a client knows that the time is fake, a slow answer would give an outbox row the database's time.
      await clientParts.get(server.client)?.clock.stamp({});
    } catch (error) {
      await server.close();
      throw error;
    }
    return server;
  }

  /** Stops the workers and the server, and removes its data. */
  async close(): Promise<void> {
    await this.stopWorkers();
    await this.#process.close();
  }

  /** Returns the server's warnings and errors since the last call. */
  takeLog(): string {
    return this.#process.takeLog();
  }

  async #request<T>(path: string, fields?: object, signal?: AbortSignal): Promise<T> {
    try {
      return await this.#transport.once<T>(path, { body: fields && encode(fields), signal });
    } catch (error) {
      if (error instanceof UnreachableError) error.message += `\nThe server's log:\n${this.takeLog()}`;
      throw error;
    }
  }

  /** Reads the fake clock. */
  async now(): Promise<Date> {
    return new Date((await this.#request<Wire["TimeResult"]>("v1/time")).now);
  }

  /** Stops the workers, removes every action and row, and sets the clock back. */
  async reset({ start }: { start?: Time | undefined } = {}): Promise<void> {
    await this.stopWorkers();
    await this.#request("v1/test/reset", { start });
    this.#thrown = undefined;
  }

  /** Runs a worker until the next reset. `advance` waits for it, and rejects if it has failed. */
  work(worker: { kind: string; run: (options: CallOptions) => Promise<void> }): void {
    failureListeners.set(worker, (cause) => (this.#thrown ??= { cause }));
    const stop = new AbortController();
    const running = worker.run({ signal: stop.signal });
    running.catch(() => undefined);
    this.#works.add({ kind: worker.kind, stop, running });
  }

  /** Stops the workers that were given to `work`. */
  async stopWorkers(): Promise<void> {
    const works = [...this.#works];
    this.#works.clear();
    for (const { stop } of works) stop.abort();
    const stopped = new AbortController();
    void Promise.allSettled(works.map(({ running }) => running)).then(() => stopped.abort());
    await pause(windDown, stopped.signal);
  }

  /**
   * Moves the clock by a duration or to a time, and returns once all that fell due has run, each at its own time.
   * It rejects with a HandlerError if an attempt has failed.
   */
  async advance(move: Duration | { to: Time }, { allowFailures = false, patience }: AdvanceOptions = {}): Promise<AdvanceResult> {
    const works = [...this.#works];
    const failed = new AbortController();
    for (const { running } of works) running.catch((error: unknown) => failed.abort(error));
    const target = typeof move === "object" ? { to: move.to } : { by: spellDuration(move) };
    const fields = { ...target, patience: spellDuration(patience), workers: works.map(({ kind }) => kind) };
    const result = await this.#request<AdvanceResult>("v1/test/advance", fields, failed.signal);
    const thrown = this.#thrown;
    this.#thrown = undefined;
    if (result.unclaimed.length > 0)
      console.warn(`unless: due actions of ${result.unclaimed.join(", ")} have not run, as no worker or webhook takes them`);
    if (result.failures.length > 0 && !allowFailures) throw new HandlerError(result.failures, thrown);
    return result;
  }
}
