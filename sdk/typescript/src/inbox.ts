import type { ServerClock } from "./clock.js";
import { UnlessError } from "./errors.js";
import { checkedTransaction, identify, noTransaction, queryTable, type Transaction } from "./postgres.js";
import { onAbort } from "./signals.js";
import type { CallOptions } from "./types.js";
import { toJsonValue } from "./values.js";
import type { Handler, Job } from "./job.js";

/** A connection that a pool has lent. */
export interface PoolConnection extends Transaction {
  release(destroy?: boolean): void;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
}

/** A `pg.Pool`. */
export interface Pool<Tx extends PoolConnection> {
  connect(): Promise<Tx>;
  /** It is never called. pg has this overload, and Tx is inferred only if it is here too. */
  connect(callback: never): void;
  readonly totalCount: number;
}

const maxKeyBytes = 2048;
const inFailedTransaction = "25P02";

const insert = `
  WITH added AS (
    INSERT INTO unless_inbox (namespace, business_key, done_at)
    SELECT $1::text, $2::bytea, $3::bigint WHERE pg_current_xact_id()::text = $4
    ON CONFLICT DO NOTHING RETURNING 1
  )
  SELECT pg_current_xact_id()::text AS id, (SELECT count(*) FROM added)::text AS added`;

function checkedKey(key: unknown): Buffer {
  const bytes = Buffer.from(typeof key === "string" ? (toJsonValue(key, "key") as string) : "");
  if (bytes.length === 0 || bytes.length > maxKeyBytes) throw new RangeError(`key must be a string of 1 to ${maxKeyBytes} bytes`);
  return bytes;
}

/** PostgreSQL answers COMMIT with no error both when the transaction has failed and when there is none. */
async function commit(tx: Transaction, id: string): Promise<void> {
  const present = await identify(tx).catch((error: unknown) => {
    if ((Object(error) as { code?: unknown }).code !== inFailedTransaction) throw error;
    throw new UnlessError("the transaction was rolled back, since the effect hid the error of a statement", { cause: error });
  });
  if (present.id !== id) throw new UnlessError("the effect ended the inbox's transaction; it must not run COMMIT or ROLLBACK");
  // A statement that the effect did not await may have failed since.
  const { command } = (await tx.query("COMMIT")) as { command?: string };
  if (command === "ROLLBACK") throw new UnlessError("the transaction was rolled back, since a statement that was not awaited failed");
}

/** Records a key in the same transaction as the effect that it names, so that the effect happens exactly once. */
export class Inbox<Tx extends PoolConnection> {
  readonly #pool: Pool<Tx>;
  readonly #namespace: string;
  readonly #clock: ServerClock;
  #clockTried = false;

  /** Use `Unless.inbox`. */
  constructor(pool: Pool<Tx>, namespace: string, clock: ServerClock) {
    if (!("totalCount" in Object(pool))) throw new TypeError("an inbox needs a pg.Pool, so that each effect has a connection of its own");
    this.#pool = pool;
    this.#namespace = namespace;
    this.#clock = clock;
  }

  /** Makes a worker's handler that runs effect through `once`, under the job's business key and with its signal. */
  handler<P>(effect: (tx: Tx, job: Job<P>) => unknown): Handler<P> {
    return (job) => this.once(job.businessKey, (tx) => effect(tx, job), { signal: job.signal });
  }

  /**
   * Runs effect and records the key in one transaction, unless the key is recorded already. It says whether this call
   * took effect. A call that overlaps another with the same key waits for its end.
   *
   * If effect fails or the signal is aborted, the transaction is rolled back. After any error it is safe to call again.
   */
  async once(key: string, effect: (tx: Tx) => unknown, { signal }: CallOptions = {}): Promise<boolean> {
    const bytes = checkedKey(key);
    return this.#withConnection(signal, async (tx) => {
      await tx.query("BEGIN");
      const { id, first } = await this.#record(tx, bytes);
      if (first) await effect(tx);
      await commit(tx, id);
      return first;
    });
  }

  /** Is `once` for a transaction that you begin and end. It says whether the key is new. Do the work only if it is. */
  async record(tx: Transaction, key: string): Promise<boolean> {
    return (await this.#record(checkedTransaction(tx), checkedKey(key))).first;
  }

  async #record(tx: Transaction, key: Buffer): Promise<{ id: string; first: boolean }> {
    const { id, micros } = await identify(tx);
    const now = await this.#now(micros);
    const { rows } = await queryTable(tx, insert, [this.#namespace, key, String(now), id]);
    const answer = rows[0] as { id: string; added: string };
    if (answer.id !== id) throw noTransaction();
    return { id, first: answer.added === "1" };
  }

  /** The server prunes by its own clock, and a fake one may be years from the database's. One reading tells which it has. */
  async #now(databaseTime: bigint): Promise<bigint> {
    if (this.#clockTried && !this.#clock.fake) return databaseTime;
    const now = await this.#clock.stampRow(Promise.resolve(databaseTime));
    this.#clockTried = true;
    return now;
  }

  /** Lends a connection, and never gives it back inside a transaction. */
  async #withConnection<T>(signal: AbortSignal | undefined, use: (tx: Tx) => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const tx = await this.#pool.connect();
    // With no listener, a broken connection would end the process. The next query reports it.
    const ignore = () => undefined;
    tx.on("error", ignore);
    let released = false;
    const release = (destroy: boolean) => {
      if (released) return;
      released = true;
      if (!destroy) tx.off("error", ignore);
      tx.release(destroy);
    };
    // An effect that never returns must not keep the key locked against the next attempt.
    const forget = onAbort(signal, () => release(true));
    try {
      signal?.throwIfAborted();
      return await use(tx);
    } catch (error) {
      signal?.throwIfAborted();
      await tx.query("ROLLBACK").catch(() => release(true));
      throw error;
    } finally {
      forget();
      release(false);
    }
  }
}
