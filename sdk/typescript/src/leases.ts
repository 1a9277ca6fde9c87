import type { ServerClock } from "./clock.js";
import { Stopped } from "./errors.js";
import { encode } from "./json.js";
import { pause } from "./timers.js";
import { backoff, type Transport } from "./transport.js";
import type { Answer, Wire } from "./types.js";

/** The longest wait of a heartbeat, in milliseconds, and so the longest that a new job goes without hearing of a stop. */
const longestWait = 1000;

interface Lease {
  job: AbortController;
  until: string;
  expiry?: NodeJS.Timeout;
}

/** Renews the leases of a worker's jobs in one loop, and aborts the jobs that must end. */
export class Leases {
  readonly #held = new Map<string, Lease>();
  #loop: AbortController | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly clock: ServerClock,
    private readonly onError: (error: unknown) => void,
  ) {}

  hold(token: string, until: string, job: AbortController): void {
    const lease = { job, until };
    this.#held.set(token, lease);
    this.#extend(token, lease, until);
    if (!this.#loop) void this.#renew((this.#loop = new AbortController()).signal);
  }

  release(token: string): void {
    clearTimeout(this.#held.get(token)?.expiry);
    this.#held.delete(token);
    if (this.#held.size > 0) return;
    this.#loop?.abort();
    this.#loop = undefined;
  }

  #extend(token: string, lease: Lease, until: string): void {
    clearTimeout(lease.expiry);
    lease.until = until;
    // The job stays held, since the server may yet renew it while its handler winds down.
    const expire = () => this.#held.get(token)?.job.abort(new Stopped("lease"));
    lease.expiry = setTimeout(expire, Math.min(Math.max(this.clock.until(until), 0), 2 ** 31 - 1));
  }

  /** A third of the shortest lease that is left. The server renews while a heartbeat waits, but only its answer tells us so. */
  #interval(): number {
    const left = [...this.#held.values()].map(({ until }) => this.clock.until(until)).filter((ms) => ms > 0);
    return Math.max(5, Math.min(longestWait, ...left.map((ms) => ms / 3)));
  }

  async #renew(signal: AbortSignal): Promise<void> {
    const ended = () => signal.aborted;
    // Quick jobs are over before they need a heartbeat.
    await pause(Math.min(20, this.#interval() / 2), signal);
    for (let failures = 0; !ended();) {
      try {
        const wait = this.#interval();
        const body = encode({ tokens: [...this.#held.keys()], wait });
        const timeout = wait + Math.max(wait, longestWait) * 3;
        const { jobs } = await this.transport.once<Answer<Wire["HeartbeatResult"]>>("v1/heartbeat", { body, signal, timeout });
        failures = 0;
        for (const { token, status, leaseUntil } of jobs) {
          const lease = this.#held.get(token);
          if (status !== "running") lease?.job.abort(new Stopped(status));
          if (status === "lost") this.release(token);
          else if (lease && leaseUntil) this.#extend(token, lease, leaseUntil);
        }
        // A job that is stopping still needs its lease, but makes each heartbeat return at once.
        if (jobs.some(({ status }) => status === "stop")) await pause(Math.min(250, this.#interval()), signal);
      } catch (error) {
        if (ended()) return;
        this.onError(error);
        await pause(Math.min(backoff(failures++, error), Math.max(50, this.#interval())), signal);
      }
    }
  }
}
