import { Attempt } from "./attempt.js";
import { refusedByTls } from "./connecting.js";
import { type Ending, sendable } from "./endings.js";
import { messageOf, Stopped, WorkerError } from "./errors.js";
import type { Handler, Job } from "./job.js";
import { encode } from "./json.js";
import { type Claimed, Link } from "./link.js";
import type { Reports } from "./reports.js";
import { onAbort } from "./signals.js";
import { clearTimeout, pause, setImmediate, setTimeout } from "./timers.js";
import { backoff, isTransient, type Transport } from "./transport.js";

/** A worker's options, checked and with their defaults. */
export interface Terms<P> {
  kind: string;
  handler: Handler<P>;
  reports: Reports<P>;
  concurrency: number;
  shutdownTimeout: number;
  abandonAfter: number;
  maxAbandoned: number;
  maxBlocked: number;
}

const claimWait = 30_000;
const largestClaim = 256;
const finishTimeout = 45_000;
/** How many milliseconds aborted handlers get to return at a shutdown. */
const windDown = 5000;
/** How long the last results may then take to be sent. After that, their leases bring the actions back. */
const lastResults = 2000;
/** A worker says that it is full when no slot has been free for this long. */
const fullTooLong = 60_000;

const noThread =
  "heartbeats share the event loop, since no thread can use this client's own fetch or dispatcher. " +
  "A handler that blocks the loop for a whole lease will run again. Give the client headers, tls or proxy instead";

/** One run of a worker: it claims jobs for its free slots, and sends their results. */
export class Shift<P> {
  readonly #link: Link;
  readonly #slots = new Map<string, { attempt?: Attempt<P>; done: Promise<void> }>();
  readonly #claiming = new AbortController();
  readonly #reporting = new AbortController();
  /** How many handlers that were given up are still running. */
  #abandoned = 0;
  #failure: WorkerError | undefined;
  #wake: (() => void) | undefined;

  constructor(
    transport: Transport,
    private readonly terms: Terms<P>,
  ) {
    const { kind, abandonAfter, maxBlocked, reports } = terms;
    this.#link = new Link(
      transport,
      { kind, abandonAfter, maxBlocked },
      {
        onStop: (token, reason) => this.#slots.get(token)?.attempt?.stop(reason),
        onTrouble: (error) => reports.trouble(error),
        onDeath: (error) => {
          this.#fail(error);
          // Nothing renews their leases now, so they must end before another worker gets their actions.
          for (const { attempt } of this.#slots.values()) attempt?.stop(new Stopped("shutdown"));
        },
      },
    );
  }

  async run(signal: AbortSignal | undefined): Promise<void> {
    const stopListening = onAbort(signal, () => this.#stopClaiming());
    try {
      await this.#claimLoop(this.#claiming.signal);
    } finally {
      stopListening();
      await this.#shutDown();
    }
    if (this.#failure) throw this.#failure;
  }

  #stopClaiming(): void {
    this.#claiming.abort();
    this.#wake?.();
  }

  #fail(error: WorkerError): void {
    this.#failure ??= error;
    this.#stopClaiming();
    this.terms.reports.fault(error);
  }

  async #claimLoop(signal: AbortSignal): Promise<void> {
    const stopping = () => signal.aborted;
    let connected = false;
    for (let failures = 0; !stopping();) {
      try {
        if (!connected && !(await this.#link.connect(signal))) this.terms.reports.trouble(new Error(noThread));
        connected = true;
        if (this.#slots.size < this.terms.concurrency) await this.#claim(signal);
        else await this.#freeSlot();
        failures = 0;
      } catch (error) {
        if (stopping()) return;
        // A certificate that goes bad later is the server's trouble, and may be mended while the worker waits.
        if (!isTransient(error) || (!connected && refusedByTls(error))) throw error;
        this.terms.reports.trouble(error);
        await pause(backoff(failures++, error), signal);
      }
    }
  }

  async #claim(signal: AbortSignal): Promise<void> {
    const max = Math.min(this.terms.concurrency - this.#slots.size, largestClaim);
    const offers = await this.#link.claim<P>(encode({ kind: this.terms.kind, max, wait: claimWait }), claimWait + 15_000, signal);
    // A server that is stopping answers at once with nothing.
    if (offers.length === 0) await pause(10, signal);
    for (const { job, take } of offers) {
      if (!take()) continue;
      if (signal.aborted) this.#occupy(job.token, Promise.resolve({ result: "shutdown" }));
      else this.#start(job);
      // This lets the result of a quick handler leave before the next handler can block the loop.
      await new Promise((resolve) => setImmediate(resolve));
    }
  }

  async #freeSlot(): Promise<void> {
    const timer = setTimeout(() => this.#reportFull(), fullTooLong);
    await new Promise<void>((resolve) => (this.#wake = resolve));
    clearTimeout(timer);
  }

  #reportFull(): void {
    const oldest = [...this.#slots.values()].slice(0, 3).map(({ attempt }) => JSON.stringify(attempt?.job.key));
    const full = `every slot has been taken for ${fullTooLong / 1000} s, the oldest by ${oldest.join(", ")}`;
    this.terms.reports.fault(new Error(`${full}. If they are stuck, shorten the kind's timeout, or cancel them with force`));
  }

  #start(claimed: Claimed<P>): void {
    const { token, action, payload, traceparent, tracestate, baggage } = claimed;
    const trace = Object.entries({ traceparent, tracestate, baggage }).filter(([, value]) => value !== undefined);
    const onAbandon = (ended: Promise<unknown>) => this.#countAbandoned(ended);
    const attempt = new Attempt({ ...action, ...Object.fromEntries(trace), payload }, { ...this.terms, onAbandon });
    this.#occupy(token, attempt.run(), attempt);
  }

  /** Keeps a slot and a lease until the result has been sent. */
  #occupy(token: string, result: Promise<Ending>, attempt?: Attempt<P>): void {
    const done = result
      .then((ending) => this.#finish(token, ending, attempt?.job))
      .finally(() => {
        this.#link.release(token);
        this.#slots.delete(token);
        this.#wake?.();
      });
    this.#slots.set(token, { attempt, done });
  }

  #countAbandoned(ended: Promise<unknown>): void {
    this.#abandoned++;
    void ended.then(() => this.#abandoned--);
    const { maxAbandoned } = this.terms;
    if (this.#abandoned <= maxAbandoned || this.#claiming.signal.aborted) return;
    this.#fail(
      new WorkerError(`more than ${maxAbandoned} handlers were given up and have not ended; only a restart can free what they hold`),
    );
  }

  async #finish(token: string, ending: Ending, job: Job<P> | undefined): Promise<void> {
    const { signal } = this.#reporting;
    const { reports } = this.terms;
    const givenUp = () => signal.aborted;
    for (let failures = 0; !givenUp(); failures++) {
      try {
        const { outcome } = await this.#link.finish(encode({ token, ...ending }), finishTimeout, signal);
        if (outcome === "lost" && job) {
          reports.trouble(new Error(`${JSON.stringify(job.businessKey)} was taken back before its result was recorded`), job);
        }
        return;
      } catch (error) {
        if (givenUp()) return;
        reports.trouble(error, job);
        if (isTransient(error)) await pause(backoff(failures, error), signal);
        else if (ending.result === "snooze") ending = { result: "error", error: sendable(`the snooze was refused: ${messageOf(error)}`) };
        // A proxy may refuse a large body, and the work must not run again for that.
        else if (ending.output !== undefined) ending = { result: "success" };
        else return;
      }
    }
  }

  async #shutDown(): Promise<void> {
    this.#stopClaiming();
    await this.#drain(this.terms.shutdownTimeout);
    for (const { attempt } of this.#slots.values()) attempt?.stop(new Stopped("shutdown"));
    await this.#drain(windDown);
    for (const { attempt } of this.#slots.values()) attempt?.abandon();
    await this.#drain(lastResults);
    const unsent = this.#slots.size;
    this.#reporting.abort();
    await this.#link.close();
    if (unsent > 0) this.terms.reports.fault(new Error(`the results of ${unsent} jobs could not be sent, so they will run again`));
  }

  async #drain(ms: number): Promise<void> {
    const timer = new AbortController();
    await Promise.race([Promise.allSettled([...this.#slots.values()].map(({ done }) => done)), pause(ms, timer.signal)]);
    timer.abort();
  }
}
