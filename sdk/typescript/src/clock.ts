import { onAbort } from "./signals.js";
import { clearTimeout, now, setTimeout } from "./timers.js";
import { earlier, fromMicros, later, toMicros } from "./times.js";
import type { Transport } from "./transport.js";
import type { CallOptions, Time } from "./types.js";

/** A wait this short, in milliseconds, is not taken off a stamp, so that a coarse timer cannot back-date one. */
const slack = 50;
const offsetLife = 60_000;
/** How many milliseconds an outbox row waits for the server, while its transaction may hold locks. */
const rowPatience = 500;
/** After a row has waited in vain, the others do not wait for this many milliseconds. */
const rowRest = 5000;
/** How many microseconds ahead of its clock the server takes a stamp. */
export const maxLead = 60_000_000n;

/** A fake clock stands still, so its server gives rising stamps apart from it. */
interface TimeAnswer {
  now: string;
  fake?: boolean;
  stamp?: string;
  resets?: number;
}

interface Reading {
  micros: bigint;
  /** When the request left, and when its answer came, by `now`. */
  askedAt: number;
  answeredAt: number;
  fake: boolean;
}

/** A command that waits for its stamp. */
interface Call {
  calledAt: number;
  resolve: (stamp: bigint) => void;
  reject: (error: unknown) => void;
  /** Only an outbox row has this: the database's clock, which stands in for a server that gives no answer. */
  standIn: Promise<Reading> | undefined;
  /** Whether the server has been asked on its behalf, or need not be. */
  asked: boolean;
}

function microsOf(ms: number): bigint {
  return BigInt(Math.floor(ms * 1000));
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
  /** They are in the order of their calls, and get their stamps in that order. */
  readonly #calls = new Set<Call>();
  #asking = false;
  #request: AbortController | undefined;
  #latest: Reading | undefined;
  #lastStamp = 0n;
  #resets: number | undefined;
  #silentUntil = 0;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Whether the server has said that it runs on fake time. */
  get fake(): boolean {
    return this.#latest?.fake ?? false;
  }

  /** Returns the given stamp as a string, or else a new one that is later than all before it. */
  async stamp({ issuedAt, signal }: { issuedAt?: Time | undefined } & CallOptions): Promise<string> {
    if (issuedAt) return typeof issuedAt === "string" ? issuedAt : issuedAt.toISOString();
    return fromMicros(await this.#wait(signal));
  }

  /** Returns a new stamp for an outbox row. If the server gives no answer at once, it comes from the database's time. */
  stampRow(databaseTime: Promise<bigint>, signal?: AbortSignal): Promise<bigint> {
    const standIn = databaseTime.then((micros) => ({ micros, askedAt: now(), answeredAt: now(), fake: false }));
    return this.#wait(signal, standIn);
  }

  async #wait(signal: AbortSignal | undefined, standIn?: Promise<Reading>): Promise<bigint> {
    signal?.throwIfAborted();
    let call!: Call;
    const stamp = new Promise<bigint>((resolve, reject) => (call = { calledAt: now(), resolve, reject, standIn, asked: false }));
    this.#calls.add(call);
    standIn?.catch(call.reject);
    const stopListening = onAbort(signal, () => call.reject(signal?.reason));
    const patience = standIn && setTimeout(() => this.#losePatience(call), rowPatience);
    if (now() < this.#silentUntil) this.#useStandIn(call);
    if (!this.#asking) void this.#askForAll();
    try {
      return await stamp;
    } finally {
      clearTimeout(patience);
      stopListening();
      this.#calls.delete(call);
      // A request that nobody waits for must not keep the process alive.
      if (this.#calls.size === 0) this.#request?.abort();
    }
  }

  /** One request is out at a time, and all who call meanwhile share the next. */
  async #askForAll(): Promise<void> {
    this.#asking = true;
    for (;;) {
      // The calls of this turn share a request too.
      await Promise.resolve();
      const calls = [...this.#calls].filter((call) => !call.asked);
      if (calls.length === 0) break;
      await this.#askFor(calls);
    }
    this.#asking = false;
  }

  async #askFor(calls: Call[]): Promise<void> {
    for (const call of calls) call.asked = true;
    this.#request = new AbortController();
    const { signal } = this.#request;
    const attempt = () =>
      this.#ask(signal).catch((error: unknown) => {
        for (const call of calls) this.#useStandIn(call);
        throw error;
      });
    try {
      const reading = await this.#transport.retrying(attempt, signal);
      for (const call of calls) this.#answer(call, reading);
    } catch (error) {
      for (const call of calls) if (!call.standIn) call.reject(error);
    }
  }

  async #ask(signal: AbortSignal): Promise<Reading> {
    const askedAt = now();
    const { now: time, fake = false, stamp = time, resets } = await this.#transport.once<TimeAnswer>("v1/time", { signal });
    // A fake clock goes back when it is reset.
    if (resets !== this.#resets) this.#lastStamp = 0n;
    this.#resets = resets;
    this.#silentUntil = 0;
    return (this.#latest = { micros: toMicros(stamp), askedAt, answeredAt: now(), fake });
  }

  #losePatience(row: Call): void {
    // No other clock can say where a fake one stands.
    if (this.fake) return;
    this.#silentUntil = now() + rowRest;
    this.#useStandIn(row);
  }

  /** Stamps a row without the server. The calls before it get their stamps first, so that the order holds. */
  #useStandIn(row: Call): void {
    if (!row.standIn) return;
    row.asked = true;
    row.standIn.then((database) => {
      const reading = this.#corrected(database);
      for (const call of this.#calls) {
        if (!this.#calls.has(row)) break;
        this.#answer(call, reading);
      }
    }, row.reject);
  }

  /** Moves the database's time as little as it takes to agree with a recent reading of the server's. */
  #corrected(database: Reading): Reading {
    const server = this.#latest;
    if (server?.fake) return server;
    if (!server || now() - server.askedAt > offsetLife) return database;
    const least = server.micros + microsOf(database.askedAt - server.answeredAt);
    const most = server.micros + microsOf(database.askedAt - server.askedAt);
    return { ...database, micros: earlier(later(database.micros, least), most) };
  }

  #answer(call: Call, { micros, askedAt, fake }: Reading): void {
    if (!this.#calls.delete(call)) return;
    // A cancel that had to wait for the server still counts from its call.
    const stamp = fake ? micros : micros - microsOf(Math.max(0, askedAt - call.calledAt - slack));
    // If the clock has stepped back too far for any stamp to follow the last, the stamps start afresh.
    this.#lastStamp = this.#lastStamp - stamp >= maxLead ? stamp : later(stamp, this.#lastStamp + 1n);
    call.resolve(this.#lastStamp);
  }
}
