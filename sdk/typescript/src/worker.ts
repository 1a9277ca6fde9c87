import { defaults } from "./defaults.js";
import type { Handler } from "./job.js";
import { type ErrorHook, Reports } from "./reports.js";
import { Shift, type Terms } from "./shift.js";
import type { Transport } from "./transport.js";
import type { CallOptions } from "./types.js";

export interface WorkerOptions<P = unknown> {
  /** How many jobs run at once, from 1 to 1,000. The default is 10. */
  concurrency?: number | undefined;
  /** How many milliseconds running jobs get at a shutdown before they are aborted. The default is 20,000. */
  shutdownTimeout?: number | undefined;
  /** How many milliseconds a handler may go on after its signal is aborted. It is then given up. The default is 30,000. */
  abandonAfter?: number | undefined;
  /** With more handlers than this given up and still running, `run` rejects with a WorkerError. The default is 100. */
  maxAbandoned?: number | undefined;
  /** For how many milliseconds the leases are kept while the event loop is blocked. The default is 600,000. */
  maxBlocked?: number | undefined;
  /**
   * Gets what a handler throws, apart from a Snooze, and each handler that is given up. It also gets the troubles that
   * the worker outlives, such as a lost connection, which are then not logged.
   */
  onError?: ErrorHook<P> | undefined;
  /** Writes a line of the log. The default is console.warn. */
  log?: ((text: string) => unknown) | undefined;
}

function checkedTime(name: string, ms: number, least = 0): number {
  if (ms >= least && ms < 2 ** 31) return ms;
  throw new RangeError(`${name} must be a number of milliseconds, from ${least} to 24 days`);
}

export class Worker<P> {
  readonly #transport: Transport;
  readonly #terms: Terms<P>;
  #running = false;

  /** Use `Kind.worker`. */
  constructor(
    readonly kind: string,
    transport: Transport,
    handler: Handler<P>,
    options: WorkerOptions<P>,
  ) {
    const { concurrency = defaults.concurrency, shutdownTimeout = defaults.shutdownTimeout } = options;
    const { abandonAfter = defaults.abandonAfter, maxAbandoned = defaults.maxAbandoned, maxBlocked = 600_000 } = options;
    if (typeof handler !== "function") throw new TypeError("the handler must be a function");
    if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > 1000)
      throw new RangeError(`concurrency must be from 1 to 1000, not ${concurrency}`);
    if (!Number.isInteger(maxAbandoned) || maxAbandoned < 0) throw new RangeError("maxAbandoned must be a whole number, and not negative");
    this.#transport = transport;
    this.#terms = {
      kind,
      handler,
      reports: new Reports(kind, options.log ?? ((text) => console.warn(text)), options.onError, this),
      concurrency,
      maxAbandoned,
      shutdownTimeout: checkedTime("shutdownTimeout", shutdownTimeout),
      abandonAfter: checkedTime("abandonAfter", abandonAfter),
      maxBlocked: checkedTime("maxBlocked", maxBlocked, 100),
    };
  }

  /**
   * Handles jobs until the signal is aborted, and then lets the running ones end. It reconnects for as long as it takes.
   * It rejects if the server refuses its claims, as for a wrong token or a kind that is not pulled, or with a WorkerError.
   */
  async run({ signal }: CallOptions = {}): Promise<void> {
    if (this.#running) throw new Error("this worker is already running");
    if (signal?.aborted) return;
    this.#running = true;
    try {
      await new Shift(this.#transport, this.#terms).run(signal);
    } finally {
      this.#running = false;
    }
  }
}
