// What an outbox row may hold. No server answers when a row is written, so plain mistakes are refused here.
// The relay checks the rest, and parks a row that it refuses.
import { inspect } from "node:util";
import { stringify } from "lossless-json";
import { toWire } from "./json.js";
import { durationMicros, isTime } from "./times.js";
import type { Wire } from "./types.js";

const maxKeyBytes = 512;
const maxLabelBytes = 128;
const maxPayloadBytes = 256 * 1024;
const maxSpanMicros = 100 * 365 * 864e8;

/** Returns what the value must be, if it is not. */
type Check = (value: unknown) => string | undefined;

function text(least: number, most: number): Check {
  return (value) => {
    const bytes = typeof value === "string" ? Buffer.byteLength(value) : -1;
    return bytes >= least && bytes <= most ? undefined : `a string of ${least} to ${most} bytes`;
  };
}

function oneOf(...values: unknown[]): Check {
  return (value) => (values.includes(value) ? undefined : `one of ${values.join(", ")}`);
}

function duration(least: number): Check {
  return (value) => {
    const micros = durationMicros(value);
    if (micros === undefined) return 'milliseconds as a number, or a string with a unit, such as "15m"';
    if (micros < least) return least === 0 ? "zero or more" : "under 100 years";
    return micros > maxSpanMicros ? "under 100 years" : undefined;
  };
}

const anything: Check = () => undefined;
const string: Check = (value) => (typeof value === "string" ? undefined : "a string");
const name: Check = (value) => (typeof value === "string" && /^[\w-]{1,64}$/.test(value) ? undefined : "1 to 64 of A-Z a-z 0-9 _ -");
const time: Check = (value) => (isTime(value) && value >= "1970" ? undefined : "a Date or an RFC 3339 time, from 1970 on");
const label = text(1, maxLabelBytes);
const labels: Check = (value) => (Array.isArray(value) && !value.some(label) ? undefined : `strings of 1 to ${maxLabelBytes} bytes`);
const span = duration(0);
const flag = oneOf(true, false);
const interval: Check = (value) => (typeof value === "string" && /^\d+mo$/.test(value) ? undefined : span(value));

/** The compiler holds each list to the HTTP API's request. */
type Checks<Request extends keyof Wire> = Record<Exclude<keyof Wire[Request], "wait">, Check>;

const ofKey = { kind: name, key: text(1, maxKeyBytes), tenant: label, issued_at: time };
const ofMany = { kind: name, tag: label, tenant: label, issued_at: time };
const checks = {
  schedule: {
    ...ofKey,
    tenant: text(0, maxLabelBytes),
    payload: anything,
    id: label,
    at: time,
    after: duration(-maxSpanMicros),
    mode: oneOf("replace", "add", "debounce"),
    grace: span,
    start_within: span,
    give_up_after: span,
    max_wait: span,
    tags: labels,
    cron: string,
    every: interval,
    tz: string,
    until: time,
    catch_up: oneOf("latest", "all"),
    jitter: span,
  } satisfies Checks<"ScheduleRequest">,
  cancel: { ...ofKey, id: label, force: flag, seal: flag, reason: string } satisfies Checks<"CancelRequest">,
  skip: { ...ofKey, at: time } satisfies Checks<"SkipRequest">,
  erase: ofKey satisfies Checks<"EraseRequest">,
  cancel_all: { ...ofMany, force: flag, reason: string } satisfies Checks<"CancelAllRequest">,
  erase_all: ofMany satisfies Checks<"EraseAllRequest">,
};

export type RowOperation = keyof typeof checks;

/** A request's body that has been checked. Only the fields that the client reads are listed. */
export type Body = Partial<
  Pick<Wire["ScheduleRequest"], "kind" | "key" | "id" | "issued_at" | "at" | "after" | "mode" | "cron" | "every">
> &
  Pick<Wire["ScheduleRequest"], "tenant" | "tags"> & { tag?: string; seal?: boolean };

export interface Row {
  operation: RowOperation;
  body: Body;
  payload: Buffer | null;
}

export function selectsMany({ operation }: Row): boolean {
  return operation === "cancel_all" || operation === "erase_all";
}

export function repeats({ body }: Row): boolean {
  return body.cron !== undefined || body.every !== undefined;
}

function check(field: string, value: unknown, test: Check): void {
  const wanted = test(value);
  if (wanted) throw new RangeError(`${field} must be ${wanted}, not ${inspect(value, { maxStringLength: 60, maxArrayLength: 8 })}`);
}

export function checkedNamespace(namespace: string): string {
  check("namespace", namespace, name);
  return namespace;
}

/** Copies and checks a command's fields. */
export function checkedRow(operation: RowOperation, fields: object): Row {
  const { payload, ...given } = toWire(fields);
  // Over HTTP, too, null means that a field is left out.
  const body = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== null));
  if (body.mode === "keep") {
    const advice = "use add, with the same id or fire time for schedules that are to count as one";
    throw new RangeError(`the mode keep depends on the time of arrival, so it takes no tx; ${advice}`);
  }
  const known = new Map<string, Check>(Object.entries(checks[operation]));
  for (const [field, value] of Object.entries(body)) {
    const test = known.get(field);
    if (!test) throw new TypeError(`${JSON.stringify(field)} is no option of ${operation} in a transaction`);
    check(field, value, test);
  }
  const row: Row = { operation, body, payload: encodedPayload(payload) };
  if (!selectsMany(row)) {
    check("kind", body.kind, ofKey.kind);
    check("key", body.key, ofKey.key);
  }
  const mistake = mistakeOf(row);
  if (mistake) throw new TypeError(mistake);
  return row;
}

function encodedPayload(payload: unknown): Buffer | null {
  const json = stringify(payload);
  if (json === undefined) return null;
  const bytes = Buffer.from(json);
  if (bytes.length > maxPayloadBytes) throw new RangeError(`payload has ${bytes.length} bytes, and the limit is ${maxPayloadBytes}`);
  return bytes;
}

/** Says which fields are missing, or do not go together. */
function mistakeOf(row: Row): string | undefined {
  const { at, after, id, seal, tag, tenant } = row.body;
  switch (row.operation) {
    case "schedule":
      if (repeats(row)) return undefined;
      return (at === undefined) === (after === undefined) ? "a single action needs either at or after" : undefined;
    case "cancel":
      return seal && id ? "a seal covers every action of the key, so it takes no id" : undefined;
    case "skip":
      return at ? undefined : "a skip in a transaction needs at, as a row cannot fix which occurrence is the next; preview gives the times";
    case "erase":
      return undefined;
    case "cancel_all":
    case "erase_all":
      return (tag === undefined) === (tenant === undefined) ? "give either a tag or a tenant" : undefined;
  }
}
