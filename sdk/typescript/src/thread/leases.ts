import { clearTimeout, now, pause, setTimeout } from "../timers.js";
import type { Wire } from "../types.js";
import { type Call, failed, type FromThread, gate, type Reply } from "./messages.js";

/** The longest wait of a heartbeat, in milliseconds, and so the longest that a new job goes without hearing of a stop. */
const longestWait = 1000;
/** A job that the event loop has not started within this time goes back, for another worker to take. */
const longestUnstarted = 5000;
/** The server's default, which stands until a lease has been measured. */
const usualLength = 15_000;
const measurementLife = 60_000;
const longestTimer = 2 ** 31 - 1;

interface Lease {
  businessKey: string;
  gate: Int32Array;
  expiry?: NodeJS.Timeout;
  /** Hands the job back if it has not started. After a stop, it gives the job up. */
  patience: NodeJS.Timeout;
  stopped: boolean;
}

interface Surroundings {
  /** It never rejects. */
  send: (call: Call, signal?: AbortSignal) => Promise<Reply>;
  tell: (message: FromThread) => void;
  /** Hears of a job whose lease is dropped because it has outlasted its stop. */
  onOverdue: (businessKey: string) => void;
  abandonAfter: number;
}

/** Returns the body of a successful reply, or else a reply that says what is wrong. */
function read(reply: Reply, field: string): { body: object } | { body?: undefined; failure: Reply } {
  if (reply.status !== 200) return { failure: reply };
  try {
    const body = Object(JSON.parse(reply.text)) as object;
    return field in body ? { body } : { failure: failed(new Error(`the answer has no ${field}`)) };
  } catch {
    return { failure: failed(new Error("the answer is not JSON")) };
  }
}

/** Renews the leases of a worker's jobs in one loop, and says which jobs must end. */
export class Leases {
  readonly #held = new Map<string, Lease>();
  #loop: AbortController | undefined;
  /** How many milliseconds a lease lasts from its renewal. */
  #length = usualLength;
  #measuredAt = -Infinity;

  constructor(private readonly around: Surroundings) {}

  get count(): number {
    return this.#held.size;
  }

  /** Holds the jobs in the answer to a claim, and returns their gates. */
  async hold(claim: Reply): Promise<Int32Array | undefined> {
    const answeredAt = now();
    const { jobs } = (read(claim, "jobs").body ?? {}) as Partial<Wire["ClaimResult"]>;
    if (!jobs?.[0]) return undefined;
    const gates = new Int32Array(new SharedArrayBuffer(jobs.length * Int32Array.BYTES_PER_ELEMENT));
    if (answeredAt - this.#measuredAt > measurementLife) await this.#measure(jobs[0].lease_until, answeredAt);
    for (const [i, { token, action }] of jobs.entries()) {
      const patience = setTimeout(() => this.#handBack(token, lease), longestUnstarted);
      const lease: Lease = { businessKey: action.business_key, gate: gates.subarray(i, i + 1), patience, stopped: false };
      this.#held.set(token, lease);
      this.#extend(token, lease, answeredAt);
    }
    if (!this.#loop) void this.#renew((this.#loop = new AbortController()).signal);
    return gates;
  }

  release(token: string): void {
    const lease = this.#held.get(token);
    clearTimeout(lease?.expiry);
    clearTimeout(lease?.patience);
    this.#held.delete(token);
    if (this.#held.size > 0) return;
    this.#loop?.abort();
    this.#loop = undefined;
  }

  /** Stops every job, and lets its lease run out. */
  dropAll(): void {
    for (const token of this.#held.keys()) {
      this.#stop(token, "lease");
      this.release(token);
    }
  }

  /** Takes the length of a lease from two times of the server's, so that no clock here is compared with that one. */
  async #measure(leaseUntil: string, answeredAt: number): Promise<void> {
    const { body } = read(await this.around.send({ path: "v1/time", timeout: longestWait }), "now");
    const time = (body ?? {}) as { now?: string; fake?: boolean };
    // On fake time, a lease that is held never runs out.
    const length = time.fake ? Infinity : Date.parse(leaseUntil) - Date.parse(time.now ?? "") + (now() - answeredAt);
    if (!(length > 0)) return;
    this.#length = length;
    this.#measuredAt = answeredAt;
  }

  #extend(token: string, lease: Lease, renewedAt: number): void {
    clearTimeout(lease.expiry);
    // The job stays held, since the server may yet renew it while its handler winds down.
    lease.expiry = setTimeout(() => this.#stop(token, "lease"), Math.min(Math.max(renewedAt + this.#length - now(), 0), longestTimer));
  }

  /** Gives a job back with no attempt used, unless it has started. It reports whether it did. */
  #handBack(token: string, lease: Lease): boolean {
    if (Atomics.compareExchange(lease.gate, 0, gate.open, gate.handedBack) !== gate.open) return false;
    this.release(token);
    const call = { path: "v1/finish", body: JSON.stringify({ token, result: "shutdown" }), timeout: usualLength };
    void this.around.send(call).then((reply) => {
      if (reply.status !== 200) this.around.tell({ type: "trouble", reply });
    });
    return true;
  }

  #stop(token: string, why: "stop" | "lost" | "lease"): void {
    const lease = this.#held.get(token);
    if (!lease || lease.stopped || this.#handBack(token, lease)) return;
    lease.stopped = true;
    this.around.tell({ type: "stop", token, why });
    // The worker gives the handler up at the same time, but not if its event loop is blocked.
    clearTimeout(lease.patience);
    lease.patience = setTimeout(() => {
      this.release(token);
      this.around.onOverdue(lease.businessKey);
    }, this.around.abandonAfter);
  }

  async #renew(signal: AbortSignal): Promise<void> {
    const ended = () => signal.aborted;
    // Quick jobs are over before they need a heartbeat.
    await pause(20, signal);
    for (let failures = 0; !ended();) {
      // The server renews while a heartbeat waits, but only its answer tells us so.
      const wait = Math.ceil(Math.min(Math.max(this.#length / 4, 10), longestWait));
      const body = JSON.stringify({ tokens: [...this.#held.keys()], wait: `${wait}ms` });
      const sentAt = now();
      const reply = await this.around.send({ path: "v1/heartbeat", body, timeout: wait + 3 * longestWait }, signal);
      const answer = read(reply, "jobs");
      if (ended()) return;
      if (!answer.body) {
        this.around.tell({ type: "trouble", reply: answer.failure });
        await pause(Math.min(50 * 2 ** failures++, Math.max(50, wait)), signal);
        continue;
      }
      failures = 0;
      const { jobs } = answer.body as Wire["HeartbeatResult"];
      for (const { token, status } of jobs) {
        const lease = this.#held.get(token);
        if (status !== "running") this.#stop(token, status);
        else if (lease) this.#extend(token, lease, sentAt);
        if (status === "lost") this.release(token);
      }
      // A job that is stopping still needs its lease, but makes each heartbeat return at once.
      if (jobs.some(({ status }) => status === "stop")) await pause(Math.min(250, wait), signal);
    }
  }
}
