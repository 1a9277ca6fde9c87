import { stringify } from "lossless-json";
import { v7 as uuidv7 } from "uuid";
import type { ServerClock } from "./clock.js";
import { RowOrder } from "./order.js";
import { checkedTransaction, identify, noTransaction, queryTable, type Transaction } from "./postgres.js";
import { checkedRow, repeats, type Row, type RowOperation, selectsMany } from "./rows.js";
import { durationMicros, fromMicros, toMicros } from "./times.js";
import type { CallOptions } from "./types.js";

/** What was fixed when a row was written. It has no outcome, since the server has not seen the row yet. */
export interface Receipt {
  /** The action's id, or the one that a cancel names. A series, a debounce, a digest and a schedule with only an `issuedAt` have none. */
  id: string | undefined;
  /** The stamp. */
  issuedAt: string;
  /** The fire time that a single action or a first step asks for, before a window or a pause moves it. Or the instant of a skip. */
  dueAt: string | undefined;
}

/** The options of a command that is written to the outbox. It takes effect if `tx` commits. */
export type InTransaction<Options> = Options & { tx: Transaction; wait?: never };

/** The options of a command that is sent to the server. */
export type Direct<Options> = Options & { tx?: never };

/** A `tx` that is undefined counts too, and is then refused: to send that command would lose atomicity in silence. */
export function hasTransaction<Options extends object>(options: Options): options is Options & { tx: unknown } {
  if ("tx" in options) return true;
  if ([options, ...(Object.values(options) as unknown[])].some(isConnection)) {
    throw new TypeError("a database connection goes in the option tx, as in { tx: client }");
  }
  return false;
}

function isConnection(value: unknown): boolean {
  return typeof value === "object" && value !== null && "query" in value && typeof value.query === "function";
}

const rowFormat = 3;

// The condition fails outside a transaction, and also if the transaction has ended since the call.
const insert = `
  INSERT INTO unless_outbox (namespace, format, kind, action_key, command, payload, written_at)
  SELECT $1::text, $2::integer, $3::text, $4::bytea, $5::text, $6::bytea, $7::bigint
  WHERE pg_current_xact_id()::text = $8`;

function dueAt(row: Row, stamp: bigint): string | undefined {
  if (repeats(row)) return undefined;
  const { at, after } = row.body.sequence?.[0] ?? row.body;
  const delay = durationMicros(after);
  if (delay !== undefined) return fromMicros(stamp + BigInt(delay));
  return at ? fromMicros(toMicros(at)) : undefined;
}

/** The action that a debounce or an item changes keeps the id of its first schedule. */
function actionId({ body }: Row): string | undefined {
  return body.mode === "debounce" || body.item ? undefined : body.id;
}

/** Writes commands as rows, which a server relays once they are committed. */
export class Outbox {
  /** A test server that relays no outbox sets this, since a row would wait there in silence. */
  refusal: string | undefined;
  readonly #namespace: string;
  readonly #clock: ServerClock;
  readonly #order = new RowOrder();

  constructor(namespace: string, clock: ServerClock) {
    this.#namespace = namespace;
    this.#clock = clock;
  }

  async write(operation: RowOperation, options: { tx: unknown } & CallOptions & Record<string, unknown>): Promise<Receipt> {
    if (this.refusal) throw new Error(this.refusal);
    const { tx: given, signal, ...fields } = options;
    const tx = checkedTransaction(given);
    const row = checkedRow(operation, fields);
    // A caller's own stamp identifies a schedule across calls, which a new id would defeat.
    if (operation === "schedule" && !repeats(row) && !row.body.issued_at) row.body.id ??= uuidv7();
    signal?.throwIfAborted();

    // Nothing is awaited before this, so it is the transaction of the call that answers.
    const opening = identify(tx);
    const databaseTime = opening.then(({ micros }) => micros);
    const stamping = this.#clock.stampRow(databaseTime, signal).then((now) => ({ now, stamp: this.#order.stamp(row, now) }));
    const [{ id: transaction }, { now, stamp }] = await Promise.all([opening, stamping]);

    const issuedAt = row.body.issued_at ?? fromMicros(stamp);
    const { kind = "", key = "", ...rest } = row.body;
    const command = stringify({ operation, ...(selectsMany(row) ? row.body : rest), issued_at: issuedAt });
    const columns = [this.#namespace, rowFormat, selectsMany(row) ? "" : kind, Buffer.from(key), command, row.payload, String(now)];
    const { rowCount } = await queryTable(tx, insert, [...columns, transaction]);
    if (rowCount !== 1) throw noTransaction();
    return { id: actionId(row), issuedAt, dueAt: dueAt(row, stamp) };
  }
}
