import { type Ending, endingOf, failureOf, sendable } from "./endings.js";
import { Abandoned, type Stopped } from "./errors.js";
import type { Handler, Job } from "./job.js";
import { checkedOutput } from "./output.js";
import { UnreadablePayload } from "./payloads.js";
import type { Reports } from "./reports.js";
import { clearTimeout, now, setTimeout } from "./timers.js";

export interface AttemptTerms<P> {
  handler: Handler<P>;
  reports: Reports<P>;
  abandonAfter: number;
  /** Hears that the handler is given up. The promise settles if it ever ends. */
  onAbandon: (ended: Promise<unknown>) => void;
}

/** One call of a handler, until it ends or is given up. */
export class Attempt<P> {
  readonly job: Job<P>;
  readonly #controller = new AbortController();
  #handling: Promise<unknown> = Promise.resolve();
  /** It is undefined once the result is known. */
  #settle: ((ending: Ending) => void) | undefined;
  #output: unknown;
  #stoppedAt = 0;
  #patience: NodeJS.Timeout | undefined;

  constructor(
    fields: Omit<Job<P>, "signal" | "setOutput">,
    private readonly terms: AttemptTerms<P>,
  ) {
    this.job = { ...fields, signal: this.#controller.signal, setOutput: (value) => this.#setOutput(value) };
  }

  /** It never rejects. */
  run(): Promise<Ending> {
    const { payload } = this.job;
    if (payload instanceof UnreadablePayload) return Promise.resolve({ result: "permanent", error: sendable(payload.message) });
    return new Promise((resolve) => {
      this.#settle = resolve;
      this.#handling = this.#handle();
    });
  }

  /** A heartbeat finds a job lost once its result is recorded, so the handler's signal follows only while it runs. */
  stop(reason: Stopped): void {
    if (!this.#settle || this.#controller.signal.aborted) return;
    this.#stoppedAt = now();
    this.#patience = setTimeout(() => this.abandon(), this.terms.abandonAfter);
    this.#controller.abort(reason);
  }

  /** Gives up a handler that has been told to stop. Nothing can end it, but its job and its slot need not wait for it. */
  abandon(): void {
    if (!this.#settle) return;
    const reason = this.#controller.signal.reason as Stopped;
    const seconds = Math.round((now() - this.#stoppedAt) / 100) / 10;
    const key = JSON.stringify(this.job.key);
    const error = new Abandoned(`the handler of ${key} has not ended ${seconds} s after its stop (${reason.why}), and is given up`);
    this.#end(failureOf(reason.why === "shutdown" ? reason : error));
    this.terms.reports.fault(error, this.job);
    this.terms.onAbandon(this.#handling);
  }

  async #handle(): Promise<void> {
    const { handler, reports } = this.terms;
    try {
      // The handler gets a copy, so that what it changes cannot spoil a report.
      await handler({ ...this.job });
      if (!this.#settle) reports.trouble(new Error(`${JSON.stringify(this.job.key)} succeeded after it was given up`), this.job);
      this.#end({ result: "success", output: this.#output });
    } catch (error) {
      const { ending, isFault } = endingOf(error, this.#controller.signal);
      this.#end(ending);
      if (isFault) reports.handlerFailed(error, this.job);
    }
  }

  #setOutput(value: unknown): void {
    if (this.#settle) {
      this.#output = checkedOutput(value);
      return;
    }
    const late = new Error(`the output of ${JSON.stringify(this.job.businessKey)} was set after its handler had ended`);
    this.terms.reports.trouble(late, this.job);
  }

  #end(ending: Ending): void {
    clearTimeout(this.#patience);
    this.#settle?.(ending);
    this.#settle = undefined;
  }
}
