import { v7 as uuidv7 } from "uuid";
import type { ServerClock } from "./clock.js";
import { withItems } from "./digests.js";
import type { Edit } from "./edit.js";
import { ApiError, UnknownOutcomeError } from "./errors.js";
import type { Handler } from "./job.js";
import { encode, toWire } from "./json.js";
import { type Direct, hasTransaction, type InTransaction, type Outbox, type Receipt } from "./outbox.js";
import { refuseTransaction } from "./postgres.js";
import type { Transport } from "./transport.js";
import type {
  Action,
  Answer,
  AwaitResult,
  CallOptions,
  CancelOptions,
  CancelResult,
  CountdownOptions,
  Duration,
  EraseResult,
  KeySummary,
  Options,
  PauseResult,
  Result,
  ScheduleItem,
  ScheduleOptions,
  ScheduleResult,
  SeriesPauseOptions,
  SkipResult,
  Time,
  Timeline,
  Wire,
} from "./types.js";
import { refuseMissingVersion, sendUpdate, type UpdateOptions, updateWith } from "./update.js";
import { waitFor, type WaitOptions } from "./waiting.js";
import { verifyWebhook, type WebhookJob, type WebhookRequest } from "./webhook.js";
import { Worker, type WorkerOptions } from "./worker.js";

/** The result of one item of scheduleMany. */
export type ItemResult = (ScheduleResult & { error?: undefined }) | { outcome?: undefined; error: ApiError | UnknownOutcomeError };

/** A schedule as it was at its call, before it has a stamp. `ownId` is its id, if this call made that up. */
interface Prepared {
  fields: Record<string, unknown> & { id: string | undefined };
  issuedAt: string | undefined;
  ownId: string | undefined;
}

/** A duplicate of an action whose id this call made up is the call's own first sending, whose answer was lost. */
function claimOwn(result: ScheduleResult, ownId: string | undefined): ScheduleResult {
  // The steps of a sequence add their numbers to the id.
  return ownId && result.outcome === "duplicate" && result.action?.id.startsWith(ownId) ? { ...result, outcome: "scheduled" } : result;
}

/** A type of action, with payloads of type P. An outcome such as "too_late" is an answer, not an error. */
export class Kind<P> {
  readonly #transport: Transport;
  readonly #clock: ServerClock;
  readonly #outbox: Outbox;

  /** Use `Unless.kind`. */
  constructor(
    readonly name: string,
    transport: Transport,
    clock: ServerClock,
    outbox: Outbox,
  ) {
    this.#transport = transport;
    this.#clock = clock;
    this.#outbox = outbox;
  }

  /** Writes a schedule to the outbox, so that it takes effect if `tx` commits. The mode "keep" is refused. */
  schedule(
    key: string,
    payload: P,
    options: InTransaction<ScheduleOptions<P> & { mode?: Exclude<Wire["Mode"], "keep"> | undefined }>,
  ): Promise<Receipt>;
  /** Schedules an action with `at` or `after`, steps with `sequence`, or a series with `cron`, `rrule` or `every`. */
  schedule(key: string, payload: P, options: Direct<ScheduleOptions<P>>): Promise<ScheduleResult>;
  async schedule(key: string, payload: P, given?: ScheduleOptions<P>): Promise<ScheduleResult | Receipt> {
    if (!given) throw new TypeError('schedule takes a key, a payload, and then options such as { after: "1h" }');
    const { signal, ...options } = given;
    if (hasTransaction(options)) return this.#outbox.write("schedule", { ...options, kind: this.name, key, payload, signal });
    const { fields, ownId } = await this.#stamp(this.#prepare({ ...options, key, payload }), signal);
    // A repeat of a "keep" that found an action waiting could schedule another, once that one has started.
    const repeatable = options.mode !== "keep";
    return claimOwn(await this.#transport.command("v1/schedule", { ...fields, signal }, { repeatable }), ownId);
  }

  /** Schedules up to 1,000 items in one request. It is not atomic: each has its own result or error. */
  async scheduleMany(items: readonly ScheduleItem<P>[], options: Direct<CallOptions> = {}): Promise<ItemResult[]> {
    refuseTransaction(options);
    const { signal } = options;
    signal?.throwIfAborted();
    const checked = items.map((item) => this.#prepare(item));
    // A listener on the signal for each item would set off Node's leak warning, so only the first has it.
    const first = items.findIndex((item) => !item.issuedAt);
    const prepared = await Promise.all(checked.map((item, i) => this.#stamp(item, i === first ? signal : undefined)));
    const identities = prepared.map(({ fields: { id, issuedAt } }) => ({ id, issuedAt }));
    const { results } = await this.#transport.command<Answer<Wire["BatchResult"]>>(
      "v1/schedule/batch",
      { items: prepared.map(({ fields }) => toWire(fields)), signal },
      { repeatable: items.every((item) => item.mode !== "keep"), items: identities },
    );
    return results.map((result, i) => {
      if (!result.error) return claimOwn(result as ScheduleResult, prepared[i]?.ownId);
      const error = new ApiError(result.error);
      return { error: error.code === "unknown_outcome" ? new UnknownOutcomeError(identities[i] ?? {}, error) : error };
    });
  }

  #prepare(item: ScheduleItem<P>): Prepared {
    // A series takes no id. A caller's own stamp identifies a schedule across calls, which a new id would defeat.
    // The server remembers a cancelled id until its fire time, unless it is a UUIDv7 that came with a stamp.
    const ownId = (item.id ?? item.issuedAt ?? item.cron ?? item.rrule ?? item.every) === undefined ? uuidv7() : undefined;
    const { issued_at: issuedAt, ...fields } = toWire({ ...item, kind: this.name });
    return { ownId, issuedAt: issuedAt as string | undefined, fields: { ...fields, id: item.id ?? ownId } };
  }

  async #stamp({ fields, issuedAt, ownId }: Prepared, signal: AbortSignal | undefined) {
    return { ownId, fields: { ...fields, issuedAt: await this.#clock.stamp({ issuedAt, signal }) } };
  }

  /** Writes a cancel to the outbox. If `tx` commits before the fire time, the action does not start. */
  cancel(key: string, options: InTransaction<CancelOptions>): Promise<Receipt>;
  /** Cancels the key's actions and ends its series, or withdraws an `item`. "cancelled" is final: the handler never started and never will. */
  cancel(key: string, options?: Direct<CancelOptions>): Promise<CancelResult>;
  async cancel(key: string, options: CancelOptions = {}): Promise<CancelResult | Receipt> {
    if (hasTransaction(options)) return this.#outbox.write("cancel", { ...options, kind: this.name, key });
    return this.#stamped("v1/cancel", key, options);
  }

  /** Writes a skip to the outbox, so that it takes effect if `tx` commits. It must name its occurrence. */
  skip(key: string, options: InTransaction<Options<"SkipRequest"> & { at: Time }>): Promise<Receipt>;
  /** Skips the series' next occurrence, or the one `at` a time. */
  skip(key: string, options?: Direct<Options<"SkipRequest">>): Promise<SkipResult>;
  async skip(key: string, options: Options<"SkipRequest"> = {}): Promise<SkipResult | Receipt> {
    if (hasTransaction(options)) return this.#outbox.write("skip", { ...options, kind: this.name, key });
    return this.#stamped("v1/skip", key, options);
  }

  /** Writes a pause of the countdown to the outbox, so that it takes effect if `tx` commits. */
  pauseCountdown(key: string, duration: Duration, options: InTransaction<CountdownOptions>): Promise<Receipt>;
  /** Stops the countdown of the key's waiting actions until `resumeCountdown`, or for at most `duration`. */
  pauseCountdown(key: string, duration: Duration, options?: Direct<CountdownOptions>): Promise<PauseResult>;
  async pauseCountdown(key: string, duration: Duration, given: CountdownOptions = {}): Promise<PauseResult | Receipt> {
    // With no duration, the request would pause the key's series without end.
    if (typeof duration !== "number" && typeof duration !== "string") {
      throw new TypeError('pauseCountdown takes a key, and then the longest time to pause for, such as "5m"');
    }
    const options = { ...given, for: duration };
    if (hasTransaction(given)) return this.#outbox.write("pause", { ...options, tx: given.tx, kind: this.name, key });
    return this.#stamped("v1/pause", key, options);
  }

  /** Writes the end of a countdown's pause to the outbox, so that it takes effect if `tx` commits. */
  resumeCountdown(key: string, options: InTransaction<CountdownOptions>): Promise<Receipt>;
  /** Lets the countdown go on with the time that was left. */
  resumeCountdown(key: string, options?: Direct<CountdownOptions>): Promise<PauseResult>;
  async resumeCountdown(key: string, options: CountdownOptions = {}): Promise<PauseResult | Receipt> {
    if (hasTransaction(options)) return this.#outbox.write("resume", { ...options, kind: this.name, key });
    return this.#stamped("v1/resume", key, options);
  }

  async #stamped<T>(path: string, key: string | undefined, options: CancelOptions): Promise<T> {
    // The server refuses an empty key, whereas a pause with none would reach the whole kind.
    const fields = { ...options, kind: this.name, key: key ?? "" };
    return this.#transport.command(path, { ...fields, issuedAt: await this.#clock.stamp(options) }, { repeatable: true });
  }

  /** Moves a waiting action. With `ifVersion`, the outcome is "conflict" if it has changed since you read it. */
  async reschedule(key: string, options: Options<"RescheduleRequest">): Promise<Result> {
    refuseMissingVersion(options);
    return this.#send("v1/reschedule", key, options);
  }

  /**
   * Changes the payload of an action that has not started. A function gets the present payload, and changes it or
   * returns the new one. It is run again if another write came in between, unless you give `ifVersion`.
   */
  async update(key: string, payload: P | Edit<P>, options: UpdateOptions = {}): Promise<Result> {
    refuseMissingVersion(options);
    const target = { ...options, kind: this.name, key };
    if (typeof payload === "function") return updateWith(this.#transport, target, payload as Edit<P>);
    return sendUpdate(this.#transport, { ...target, payload });
  }

  /** Puts a parked action back. With `now`, it also ends a backoff or a snooze. One that is "superseded" needs `force`. */
  retry(key: string, options: Options<"RetryRequest"> = {}): Promise<Result> {
    return this.#send("v1/retry", key, options);
  }

  /** Asks for the undo of an action that has started. */
  compensate(key: string, options: Options<"ActionRequest"> = {}): Promise<Result> {
    return this.#send("v1/compensate", key, options);
  }

  /** Writes an erase to the outbox, so that it takes effect if `tx` commits. */
  erase(key: string, options: InTransaction<Options<"EraseRequest">>): Promise<Receipt>;
  /** Cancels what waits, and removes the key's history and payloads. What was issued after the erase is `spared`. */
  erase(key: string, options?: Direct<Options<"EraseRequest">>): Promise<EraseResult>;
  async erase(key: string, options: Options<"EraseRequest"> = {}): Promise<EraseResult | Receipt> {
    if (hasTransaction(options)) return this.#outbox.write("erase", { ...options, kind: this.name, key });
    // It is not repeatable, since a repeat would answer "not_found" of a key that this call has erased.
    return this.#send("v1/erase", key, { ...options, issuedAt: await this.#clock.stamp(options) });
  }

  /** Leaves out the occurrences of the key's series until `resumeSeries`. */
  pauseSeries(key: string, options: SeriesPauseOptions = {}): Promise<PauseResult> {
    return this.#send("v1/pause", key, { ...options, series: true });
  }

  /** Ends the pause of the key's series. */
  resumeSeries(key: string, options: SeriesPauseOptions = {}): Promise<PauseResult> {
    return this.#send("v1/resume", key, { ...options, series: true });
  }

  #send<T>(path: string, key: string | undefined, fields: object): Promise<T> {
    // The server refuses an empty key, whereas a pause with none would reach the whole kind.
    return this.#transport.command(path, { ...fields, kind: this.name, key: key ?? "" });
  }

  /** Stops the kind's actions from starting, in every process. */
  pause({ signal }: CallOptions = {}): Promise<PauseResult> {
    return this.#transport.command("v1/pause", { kind: this.name, signal });
  }

  /** Ends the kind's pause. */
  resume({ signal }: CallOptions = {}): Promise<PauseResult> {
    return this.#transport.command("v1/resume", { kind: this.name, signal });
  }

  /** Tells whether the kind is paused. */
  async paused({ signal }: CallOptions = {}): Promise<boolean> {
    // Every key's timeline says so, also that of a key which was never used.
    return (await this.#present(this.name, signal)).paused;
  }

  /** Reads one action with its payload. It is undefined if the key does not remember it. */
  async get(key: string, id: string, { signal }: CallOptions = {}): Promise<Action<P> | undefined> {
    return (await this.#present(key, signal)).actions.find((action) => action.id === id);
  }

  #present(key: string, signal: AbortSignal | undefined): Promise<Timeline<P>> {
    return this.#transport.read("v1/timeline", { query: { kind: this.name, key, events: false }, signal });
  }

  /** Reads the key's actions, events and series, with their payloads. */
  timeline(key: string, { signal }: CallOptions = {}): Promise<Timeline<P>> {
    return this.#transport.read("v1/timeline", { query: { kind: this.name, key }, signal });
  }

  /** Waits until an action is settled or parked, and gives its output, which you expect to be of type O. */
  waitFor<O = unknown>(key: string, options: WaitOptions = {}): Promise<AwaitResult<O>> {
    return waitFor(this.#transport, this.name, key, options);
  }

  /** Sums up what up to 100 keys remember, each at its own index. */
  async lookup(keys: readonly string[], { signal }: CallOptions = {}): Promise<KeySummary[]> {
    const body = encode({ kind: this.name, keys });
    return (await this.#transport.read<Answer<Wire["LookupResult"]>>("v1/lookup", { body, signal })).keys;
  }

  /** Makes a worker for a kind that the server lets workers pull. Its `run` starts it. */
  worker(handler: Handler<P>, options: WorkerOptions<P> = {}): Worker<P> {
    return new Worker(this.name, this.#transport, handler, options);
  }

  /** Makes a worker whose handler gets a digest's payloads in the order of their stamps. Any other action is a list of one. */
  digestWorker(handler: Handler<P[]>, options: WorkerOptions<P[]> = {}): Worker<P[]> {
    return new Worker(this.name, this.#transport, withItems(handler), options);
  }

  /** Returns the job in a webhook's request, or throws a WebhookError. It makes no call to the server. */
  verifyWebhook(request: WebhookRequest): WebhookJob<P> {
    return verifyWebhook(this.name, request);
  }
}
