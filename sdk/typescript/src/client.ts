import { stringify } from "lossless-json";
import { type BulkOptions, type BulkReport, runBulk } from "./bulk.js";
import { ServerClock } from "./clock.js";
import { ApiError } from "./errors.js";
import { streamEvents } from "./events.js";
import { Inbox, type Pool, type PoolConnection } from "./inbox.js";
import { Kind } from "./kind.js";
import type { operations } from "./openapi.js";
import { type Direct, hasTransaction, type InTransaction, Outbox, type Receipt } from "./outbox.js";
import { checkedNamespace } from "./rows.js";
import {
  backupChunks,
  type BackupOptions,
  exportLines,
  type ExportOptions,
  type ImportOptions,
  type ImportOutcome,
  importRows,
} from "./transfers.js";
import { type ClientOptions, Transport } from "./transport.js";
import { encode } from "./json.js";
import type {
  Action,
  Answer,
  CallOptions,
  Duration,
  ErasedKey,
  ErrorGroups,
  Fields,
  FoundKeys,
  IncomingEvent,
  IngestResult,
  Operation,
  Options,
  Selection,
  Series,
  Stats,
  StreamEvent,
  Wire,
} from "./types.js";
import { toJsonValue } from "./values.js";

type Query<Name extends keyof operations> = Fields<NonNullable<operations[Name]["parameters"]["query"]>> & CallOptions;
export type ActionFilter = Query<"listActions">;
export type ErrorFilter = Query<"listErrors">;
export type SeriesFilter = Query<"listSeries">;
export type EraseFilter = Selection & Query<"previewErase">;
export type EventFilter = Query<"events">;
export type CancelAllOptions = Selection & Fields<Wire["CancelAllRequest"]> & CallOptions;
export type EraseAllOptions = Selection & Fields<Wire["EraseAllRequest"]> & CallOptions;

/** Lets a test server reach its client's parts. The package does not export it. */
export const clientParts = new WeakMap<Unless, { clock: ServerClock; outbox: Outbox }>();

/** A client of `unless serve`. It holds nothing that needs closing. */
export class Unless {
  readonly #transport: Transport;
  readonly #clock: ServerClock;
  readonly #namespace: string;
  readonly #outbox: Outbox;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
    this.#clock = new ServerClock(this.#transport);
    this.#namespace = checkedNamespace(options.namespace ?? "default");
    this.#outbox = new Outbox(this.#namespace, this.#clock);
    clientParts.set(this, { clock: this.#clock, outbox: this.#outbox });
  }

  /** Names a kind whose payloads have the type P. The type is not checked at run time. */
  kind<P = unknown>(name: string): Kind<P> {
    return new Kind(name, this.#transport, this.#clock, this.#outbox);
  }

  /** Opens the inbox in the database of a `pg.Pool`. With it, a handler's SQL takes effect once for each business key. */
  inbox<Tx extends PoolConnection>(pool: Pool<Tx>): Inbox<Tx> {
    return new Inbox(pool, this.#namespace, this.#clock);
  }

  /** Cancels or retries all that match a filter, or the given actions. The server goes on if the call ends early. */
  bulk(command: Wire["BulkRequest"]["command"], options: BulkOptions): Promise<BulkReport> {
    return runBulk(this.#transport, command, options);
  }

  /** Stops the bulk command that has the id of a report. Its call then returns, with `unfinished`. */
  stopBulk(id: string, { signal }: CallOptions = {}): Promise<Answer<Wire["Status"]>> {
    return this.#transport.command("v1/bulk/stop", { id, signal }, { repeatable: true });
  }

  /** Writes a cancelAll to the outbox, so that it takes effect if `tx` commits. */
  cancelAll(options: InTransaction<CancelAllOptions>): Promise<Receipt>;
  /** Cancels the actions and series of a tag or a tenant. */
  cancelAll(options: Direct<CancelAllOptions>): Promise<Operation>;
  async cancelAll(options: CancelAllOptions): Promise<Operation | Receipt> {
    if (hasTransaction(options)) return this.#outbox.write("cancel_all", { ...options });
    return this.#operate("v1/cancel/all", options);
  }

  /** Writes an eraseAll to the outbox, so that it takes effect if `tx` commits. */
  eraseAll(options: InTransaction<EraseAllOptions>): Promise<Receipt>;
  /** Erases the actions and series of a tag or a tenant, and the history of their keys. */
  eraseAll(options: Direct<EraseAllOptions>): Promise<Operation>;
  async eraseAll(options: EraseAllOptions): Promise<Operation | Receipt> {
    if (hasTransaction(options)) return this.#outbox.write("erase_all", { ...options });
    return this.#operate("v1/erase/all", options);
  }

  /** Lists what eraseAll would remove and keep, through all pages. A key may come more than once. */
  async *previewErase(filter: EraseFilter): AsyncGenerator<ErasedKey, void> {
    const stamped = { ...filter, issuedAt: await this.#clock.stamp(filter) };
    for await (const page of this.#pages<Answer<Wire["ErasePreview"]>>("v1/erase/preview", stamped)) yield* page.keys;
  }

  async #operate(path: string, options: EraseAllOptions): Promise<Operation> {
    return this.#transport.command(path, { ...options, issuedAt: await this.#clock.stamp(options) }, { repeatable: true });
  }

  /** Has the server's rules act on up to 1,000 CloudEvents. Give each a time, so that a repeat has the same stamp. */
  async ingest(events: IncomingEvent | readonly IncomingEvent[], { signal }: CallOptions = {}): Promise<IngestResult> {
    const body = stringify(toJsonValue([events].flat(), "events")) ?? "[]";
    return this.#transport.retrying(() => this.#transport.once("v1/ingest", { body, signal }), signal);
  }

  /** Reads the progress of a cancelAll or an eraseAll. */
  operation(id: string, { signal }: CallOptions = {}): Promise<Operation> {
    return this.#transport.read("v1/operation", { query: { id }, signal });
  }

  /** Lists all matching actions, without payloads. `limit` is the size of a page, and does not end the list. */
  async *actions(filter: ActionFilter = {}): AsyncGenerator<Action, void> {
    for await (const page of this.#pages<Answer<Wire["Page"]>>("v1/actions", filter)) yield* page.actions;
  }

  /** Counts actions by their last error. Give a group's id to `actions` as `error` to list them. */
  errors({ signal, ...query }: ErrorFilter = {}): Promise<ErrorGroups> {
    return this.#transport.read("v1/errors", { query, signal });
  }

  /** Finds the kinds that have anything on record under exactly this key. */
  findKeys(key: string, { signal, kind }: Omit<Query<"findKeys">, "key"> = {}): Promise<FoundKeys> {
    return this.#transport.read("v1/keys", { query: { key, kind }, signal });
  }

  /** Lists all matching series, without payloads. `limit` is the size of a page, and does not end the list. */
  async *series(filter: SeriesFilter = {}): AsyncGenerator<Series, void> {
    for await (const page of this.#pages<Answer<Wire["SeriesPage"]>>("v1/series", filter)) yield* page.series;
  }

  async *#pages<Page extends { nextCursor: string; catchingUp?: boolean }>(
    path: string,
    { signal, cursor, ...filter }: ActionFilter | SeriesFilter | EraseFilter,
  ) {
    do {
      const request = { query: { ...filter, cursor }, signal };
      const page = await this.#transport.retrying(async () => {
        const read = await this.#transport.once<Page>(path, request);
        // Such a page may lack entries, and an iterator has no other way to say so.
        if (read.catchingUp) throw new ApiError({ status: 503, code: "unavailable", detail: "the server's index is still catching up" });
        return read;
      }, signal);
      yield page;
      cursor = page.nextCursor;
    } while (cursor);
  }

  /** Follows the events from now, from a cursor, or from the cursor "start". It resumes after a broken connection, and ends with the signal. */
  events(filter: EventFilter = {}): AsyncGenerator<StreamEvent, void> {
    return streamEvents(this.#transport, filter);
  }

  /** Returns the times at which a series would fire. */
  async preview({ signal, ...rule }: Options<"PreviewRequest">): Promise<string[]> {
    return (await this.#transport.read<Wire["PreviewResult"]>("v1/preview", { body: encode(rule), signal })).times;
  }

  /** Reads each kind's counts and backlog. */
  stats({ signal }: CallOptions = {}): Promise<Stats> {
    return this.#transport.read("v1/stats", { signal });
  }

  /** Reads the last hour's completions, failures and backlog, of one kind or of all. */
  statsHistory({ kind, signal }: CallOptions & { kind?: string } = {}): Promise<Answer<Wire["History"]>> {
    return this.#transport.read("v1/stats/history", { query: { kind }, signal });
  }

  /** Reads the file that `unless backup` writes, in pieces. It throws unless the file is whole. */
  backup(options: BackupOptions = {}): AsyncGenerator<Uint8Array, void> {
    return backupChunks(this.#transport, options);
  }

  /** Reads the lines that `unless export` writes. It throws unless they are whole. */
  export(options: ExportOptions = {}): AsyncGenerator<string, void> {
    return exportLines(this.#transport, options);
  }

  /** Takes back up to 1,000 of an export's actions and series, in its order. */
  importRows(rows: readonly string[], options: ImportOptions): Promise<ImportOutcome[]> {
    return importRows(this.#transport, rows, options);
  }

  /** Stops the removal of old history, as for a backup. A duration of 0 resumes it. */
  pauseCleaning(duration: Duration, { signal }: CallOptions = {}): Promise<Answer<Wire["CleaningPauseResult"]>> {
    return this.#transport.command("v1/cleaning/pause", { for: duration, signal });
  }

  /** Says whether a process with no encryption keys is refused when it would store a payload. */
  requireEncryption(required: boolean, { signal }: CallOptions = {}): Promise<Answer<Wire["EncryptionResult"]>> {
    return this.#transport.command("v1/encryption", { required, signal });
  }

  /** Lists the rows of the server's outbox that are parked or wait for a retry, through all pages. */
  async *outboxRows({ signal }: CallOptions = {}): AsyncGenerator<Answer<Wire["OutboxRow"]>, void> {
    for await (const page of this.#pages<Answer<Wire["OutboxPage"]>>("v1/outbox", { signal })) yield* page.rows;
  }

  /** Deletes a row that outboxRows lists, without sending it. */
  discardOutboxRow(row: number, { signal }: CallOptions = {}): Promise<Answer<Wire["DiscardResult"]>> {
    return this.#transport.command("v1/outbox/discard", { row, signal });
  }

  /** Starts a rebuild of the timers and queues from the log. */
  repair({ signal }: CallOptions = {}): Promise<Answer<Wire["Status"]>> {
    return this.#transport.command("v1/repair", { signal });
  }

  /** Asks once, and rejects with the causes if the server is in trouble. */
  health({ signal }: CallOptions = {}): Promise<Answer<Wire["Status"]>> {
    return this.#transport.once("healthz", { signal });
  }
}
