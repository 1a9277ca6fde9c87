import { onAbort } from "./signals.js";
import { now } from "./timers.js";
import type { Transport } from "./transport.js";
import type { CallOptions, Time } from "./types.js";

/** A wait this short, in milliseconds, is not taken off a stamp, so that a coarse timer cannot back-date one. */
const slack = 50;
const offsetLife = 60_000;

function toMicros(time: string): bigint {
  const fraction = /\.(\d+)/.exec(time)?.[1] ?? "";
  return BigInt(Date.parse(time.replace(/\.\d+/, ""))) * 1000n + BigInt(fraction.padEnd(6, "0").slice(0, 6));
}

function fromMicros(micros: bigint): string {
  return new Date(Number(micros / 1000n)).toISOString().replace("Z", `${String(micros % 1000n).padStart(3, "0")}Z`);
}

interface Reading {
  micros: bigint;
  /** When the request left, by `now`. */
  askedAt: number;
}

/**
 * The server's clock. The local date is never read.
 *
 * Each stamp comes from a reading that was asked for after its command was called, so it lies between the call and the
 * answer. Commands that follow each other therefore have rising stamps, even from different processes. A remembered
 * offset could not promise that, since its error is as large as the round trip that measured it.
 */
export class ServerClock {
  readonly #transport: Transport;
  #next: Promise<Reading> | undefined;
  #previous: Promise<unknown> = Promise.resolve();
  #latest: Reading | undefined;
  #lastStamp = 0n;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async #ask(signal?: AbortSignal): Promise<Reading> {
    const askedAt = now();
    const { now: time } = await this.#transport.once<{ now: string }>("v1/time", { signal });
    return (this.#latest = { micros: toMicros(time), askedAt });
  }

  /** One request is out at a time, and all who call meanwhile share the next. That keeps them in the order of their calls. */
  #read(): Promise<Reading> {
    if (!this.#next) {
      this.#next = this.#previous.then(() => {
        this.#next = undefined;
        return this.#transport.retrying(() => this.#ask());
      });
      this.#previous = this.#next.catch(() => undefined);
    }
    return this.#next;
  }

  /** Returns the given stamp as a string, or else a new one that is later than all before it. */
  async stamp({ issuedAt, signal }: { issuedAt?: Time | undefined } & CallOptions): Promise<string> {
    if (issuedAt) return typeof issuedAt === "string" ? issuedAt : issuedAt.toISOString();
    signal?.throwIfAborted();
    const calledAt = now();
    return new Promise((resolve, reject) => {
      const abort = () => reject(signal?.reason as Error);
      const stopListening = onAbort(signal, abort);
      this.#read()
        .then(({ micros, askedAt }) => {
          // A cancel that had to wait for the server still counts from its call.
          const stamp = micros - BigInt(Math.floor(Math.max(0, askedAt - calledAt - slack) * 1000));
          this.#lastStamp = stamp > this.#lastStamp ? stamp : this.#lastStamp + 1n;
          resolve(fromMicros(this.#lastStamp));
        })
        .catch(reject)
        .finally(stopListening);
    });
  }

  /** Makes sure that `until` has a recent reading. */
  async sync(signal: AbortSignal): Promise<void> {
    if (!this.#latest || now() - this.#latest.askedAt > offsetLife) await this.#ask(signal);
  }

  /** The milliseconds that are left until a time of the server's. It errs on the short side. */
  until(time: string): number {
    if (!this.#latest) throw new Error("the server's clock has not been read");
    return Number(toMicros(time) - this.#latest.micros) / 1000 - (now() - this.#latest.askedAt);
  }
}
