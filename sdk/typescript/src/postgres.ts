import { UnlessError } from "./errors.js";

/**
 * A connection to PostgreSQL on which BEGIN has run: a `pg.Client`, or what `pool.connect()` gives.
 * A pool is none, since each of its queries commits by itself.
 */
export interface Transaction {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; rowCount: number | null }>;
  totalCount?: never;
}

/** The statements that make the outbox's and the inbox's tables, for a migration or a test's database. */
export const postgresSchema = `CREATE TABLE IF NOT EXISTS unless_outbox (
    seq          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace    TEXT NOT NULL,
    format       INTEGER NOT NULL,
    kind         TEXT NOT NULL,
    action_key   BYTEA NOT NULL,
    command      TEXT NOT NULL,
    payload      BYTEA,
    written_at   BIGINT NOT NULL,
    retry_at     BIGINT NOT NULL DEFAULT 0,
    attempts     INTEGER NOT NULL DEFAULT 0,
    problem      TEXT NOT NULL DEFAULT '',
    parked       BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX IF NOT EXISTS unless_outbox_key ON unless_outbox (kind, action_key, seq);
CREATE INDEX IF NOT EXISTS unless_outbox_open ON unless_outbox (namespace, seq) WHERE retry_at = 0 AND NOT parked;

CREATE TABLE IF NOT EXISTS unless_inbox (
    namespace    TEXT NOT NULL,
    business_key BYTEA NOT NULL,
    done_at      BIGINT NOT NULL,
    PRIMARY KEY (namespace, business_key)
);
CREATE INDEX IF NOT EXISTS unless_inbox_age ON unless_inbox (namespace, done_at);
`;

const undefinedTable = "42P01";

/** What the database says when it is first asked. */
export interface Opening {
  /** The transaction's id. Outside a transaction, each statement has a new one. */
  id: string;
  /** The database's clock, in Unix microseconds. */
  micros: bigint;
}

export function checkedTransaction(tx: unknown): Transaction {
  const { query, totalCount } = Object(tx) as { query?: unknown; totalCount?: unknown };
  if (typeof query !== "function") {
    const found = tx === undefined || tx === null ? String(tx) : "no pg client";
    throw new TypeError(`tx is ${found}; give the pg client on which BEGIN has run`);
  }
  if (totalCount !== undefined) {
    throw new TypeError("tx is a pool, which has no transaction; give the client from pool.connect() on which BEGIN has run");
  }
  return tx as Transaction;
}

/** Both come as text, since a program may have changed how pg parses numbers and times. */
export async function identify(tx: Transaction): Promise<Opening> {
  const { rows } = await tx.query(
    "SELECT pg_current_xact_id()::text AS id, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint::text AS micros",
  );
  if (!Array.isArray(rows)) throw new TypeError("tx does not answer as a pg client does; give the pg client on which BEGIN has run");
  const { id, micros } = rows[0] as { id: string; micros: string };
  return { id, micros: BigInt(micros) };
}

/** Runs a statement on one of the two tables. The driver's errors pass as they are, so that their codes can be read. */
export async function queryTable(tx: Transaction, text: string, values: unknown[]): ReturnType<Transaction["query"]> {
  try {
    return await tx.query(text, values);
  } catch (error) {
    const { code, message } = Object(error) as { code?: unknown; message?: unknown };
    if (code !== undefinedTable) throw error;
    const advice = "unless serve makes the tables if UNLESS_OUTBOX_URL names this database, or you can run postgresSchema";
    throw new UnlessError(`${String(message)}: ${advice}`, { cause: error });
  }
}

export function noTransaction(): UnlessError {
  return new UnlessError("tx is in no transaction, so nothing was written: run BEGIN first, and await this call before COMMIT or ROLLBACK");
}

/** Throws for a command that cannot be a row, and that would otherwise take effect whether or not tx commits. */
export function refuseTransaction(options: object): void {
  if ("tx" in options)
    throw new TypeError("only schedule, cancel, skip, pauseCountdown, resumeCountdown, erase, cancelAll and eraseAll take a tx");
}
