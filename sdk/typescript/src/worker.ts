import { setMaxListeners } from "node:events";
import type { ServerClock } from "./clock.js";
import { messageOf, Permanent, Snooze, Stopped } from "./errors.js";
import { encode } from "./json.js";
import { Leases } from "./leases.js";
import { checkedOutput } from "./output.js";
import { UnreadablePayload } from "./payloads.js";
import { pause } from "./timers.js";
import { backoff, isTransient, type Transport } from "./transport.js";
import type { Action, Answer, CallOptions, Fields, Wire } from "./types.js";

/** One attempt at an action. Its businessKey is the idempotency key. */
export type Job<P> = Omit<Action, "payload" | "output" | "outputEncrypted"> &
  Pick<Claimed<P>, "traceparent" | "tracestate" | "baggage"> & {
    payload: P;
    /** Is aborted when the handler must end. Its reason is a `Stopped`. */
    signal: AbortSignal;
    /**
     * Leaves up to 16 KiB of JSON with the action, if this attempt succeeds. A later call replaces it.
     * For a value that cannot be stored, it throws a Permanent and changes nothing.
     */
    setOutput: (value: unknown) => void;
  };

/** Returning completes the action, and the value is ignored. Throwing retries it, unless the error is a Permanent or a Snooze. */
export type Handler<P> = (job: Job<P>) => unknown;

export interface WorkerOptions {
  /** How many jobs run at once, from 1 to 1,000. The default is 10. */
  concurrency?: number | undefined;
  /** How many milliseconds running jobs get at a shutdown before they are aborted. The default is 20,000. */
  shutdownTimeout?: number | undefined;
  /** Hears of the troubles that the worker outlives, such as a lost connection. The default is console.warn. It must not throw. */
  onError?: ((error: unknown) => void) | undefined;
}

type Claimed<P> = Answer<Wire["ClaimResult"], P>["jobs"][number];
type Ending = Fields<Wire["FinishRequest"], "token">;

const claimWait = 30_000;
const largestClaim = 256;
/** How many milliseconds aborted handlers get to return and be reported. After that, their leases bring the actions back. */
const windDown = 5000;

/** The server keeps 1 KiB of an error's text, and refuses half a surrogate pair. */
function sendable(message: string): string {
  return Buffer.from(message.slice(0, 1024)).toString();
}

function endingOf(error: unknown, signal: AbortSignal): Ending {
  if (error instanceof Snooze)
    return { result: "snooze", after: error.after, busy: error.busy, error: sendable(error.message) || undefined };
  if (error instanceof Permanent) return { result: "permanent", error: sendable(messageOf(error)) };
  if (signal.reason instanceof Stopped && signal.reason.why === "shutdown") return { result: "shutdown" };
  return { result: "error", error: sendable(messageOf(signal.aborted ? signal.reason : error)) };
}

export class Worker<P> {
  readonly #concurrency: number;
  readonly #shutdownTimeout: number;
  readonly #onError: (error: unknown) => void;
  readonly #leases: Leases;
  readonly #jobs = new Map<string, { controller: AbortController; done: Promise<void> }>();
  #wake: (() => void) | undefined;
  #running = false;

  /** Use `Kind.worker`. */
  constructor(
    readonly kind: string,
    private readonly transport: Transport,
    private readonly clock: ServerClock,
    private readonly handler: Handler<P>,
    { concurrency = 10, shutdownTimeout = 20_000, onError }: WorkerOptions,
  ) {
    if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > 1000)
      throw new RangeError(`concurrency must be from 1 to 1000, not ${concurrency}`);
    if (!(shutdownTimeout >= 0 && shutdownTimeout < 2 ** 31)) throw new RangeError("shutdownTimeout must be from 0 to 24 days");
    this.#concurrency = concurrency;
    this.#shutdownTimeout = shutdownTimeout;
    this.#onError = onError ?? ((error) => console.warn(`unless: the worker of ${kind}: ${messageOf(error)}`));
    this.#leases = new Leases(transport, clock, this.#onError);
  }

  /**
   * Handles jobs until the signal is aborted, and then lets the running ones end. It reconnects for as long as it
   * takes, and rejects only if the server refuses its claims, as for a wrong token or a kind that is not pulled.
   */
  async run({ signal = new AbortController().signal }: CallOptions = {}): Promise<void> {
    if (this.#running) throw new Error("this worker is already running");
    this.#running = true;
    const reporting = new AbortController();
    setMaxListeners(0, reporting.signal);
    const wake = () => this.#wake?.();
    signal.addEventListener("abort", wake);
    try {
      await this.#claimLoop(signal, reporting.signal);
    } finally {
      signal.removeEventListener("abort", wake);
      await this.#drain(this.#shutdownTimeout);
      for (const { controller } of this.#jobs.values()) controller.abort(new Stopped("shutdown"));
      await this.#drain(windDown);
      reporting.abort();
      for (const token of this.#jobs.keys()) this.#leases.release(token);
      this.#running = false;
      if (this.#jobs.size > 0) this.#onError(new Error(`${this.#jobs.size} jobs had not ended at the shutdown, and will run again`));
    }
  }

  async #claimLoop(signal: AbortSignal, reporting: AbortSignal): Promise<void> {
    const stopping = () => signal.aborted;
    for (let failures = 0; !stopping();) {
      const max = Math.min(this.#concurrency - this.#jobs.size, largestClaim);
      if (max === 0) {
        await new Promise<void>((resolve) => (this.#wake = resolve));
        continue;
      }
      try {
        await this.clock.sync(signal);
        const request = { body: encode({ kind: this.kind, max, wait: claimWait }), signal, timeout: claimWait + 15_000 };
        const { jobs } = await this.transport.once<{ jobs: Claimed<P>[] }>("v1/claim", request);
        failures = 0;
        for (const job of jobs) this.#start(job, reporting);
        // A server that is stopping answers at once with nothing.
        if (jobs.length === 0) await pause(10, signal);
      } catch (error) {
        if (stopping()) return;
        if (!isTransient(error)) throw error;
        this.#onError(error);
        await pause(backoff(failures++, error), signal);
      }
    }
  }

  #start({ token, leaseUntil, action, payload, ...trace }: Claimed<P>, reporting: AbortSignal): void {
    const controller = new AbortController();
    this.#leases.hold(token, leaseUntil, controller);
    const done = this.#handle({ ...action, ...trace, payload }, controller.signal)
      .then((ending) => this.#finish(token, action.businessKey, ending, reporting))
      .finally(() => {
        this.#leases.release(token);
        this.#jobs.delete(token);
        this.#wake?.();
      });
    this.#jobs.set(token, { controller, done });
  }

  async #handle(job: Omit<Job<P>, "signal" | "setOutput">, stop: AbortSignal): Promise<Ending> {
    if (job.payload instanceof UnreadablePayload) return { result: "permanent", error: sendable(job.payload.message) };
    // A heartbeat finds a job lost once its result is recorded, so the handler's signal follows only while it runs.
    const running = new AbortController();
    const abort = () => running.abort(stop.reason);
    stop.addEventListener("abort", abort);
    let output: unknown;
    let ended = false;
    const setOutput = (value: unknown) => {
      if (ended) this.#onError(new Error(`the output of ${JSON.stringify(job.businessKey)} was set after its handler had ended`));
      else output = checkedOutput(value);
    };
    try {
      await this.handler({ ...job, signal: running.signal, setOutput });
      return { result: "success", output };
    } catch (error) {
      return endingOf(error, running.signal);
    } finally {
      ended = true;
      stop.removeEventListener("abort", abort);
    }
  }

  async #finish(token: string, businessKey: string, ending: Ending, signal: AbortSignal): Promise<void> {
    const givenUp = () => signal.aborted;
    for (let failures = 0; !givenUp(); failures++) {
      try {
        const { outcome } = await this.transport.once<Wire["FinishResult"]>("v1/finish", { body: encode({ token, ...ending }), signal });
        if (outcome === "lost") this.#onError(new Error(`${JSON.stringify(businessKey)} was taken back before its result was recorded`));
        return;
      } catch (error) {
        if (givenUp()) return;
        this.#onError(error);
        if (isTransient(error)) await pause(backoff(failures, error), signal);
        else if (ending.result === "snooze") ending = { result: "error", error: sendable(`the snooze was refused: ${messageOf(error)}`) };
        // A proxy may refuse a large body, and the work must not run again for that.
        else if (ending.output !== undefined) ending = { result: "success" };
        else return;
      }
    }
  }

  async #drain(ms: number): Promise<void> {
    const timer = new AbortController();
    await Promise.race([Promise.allSettled([...this.#jobs.values()].map(({ done }) => done)), pause(ms, timer.signal)]);
    timer.abort();
  }
}
