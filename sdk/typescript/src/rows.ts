// What an outbox row may hold. No server answers when a row is written, so plain mistakes are refused here.
// The relay checks the rest, and parks a row that it refuses.
import { stringify } from "lossless-json";
import { toWire } from "./json.js";
import {
  anything,
  type Check,
  check,
  count,
  delay,
  flag,
  interval,
  label,
  labels,
  maxLabelBytes,
  name,
  oneOf,
  positiveSpan,
  span,
  string,
  text,
  time,
} from "./row-checks.js";
import { checkSteps, stepList, stepPayloadBytes } from "./row-steps.js";
import type { Wire } from "./types.js";

const maxKeyBytes = 512;
const maxPayloadBytes = 256 * 1024;
const maxRuleBytes = 256 * 1024;
const maxWindowBytes = 100;
const maxItems = 256;
const maxOccurrences = 1_000_000;

/** The compiler holds each list to the HTTP API's request. */
type Checks<Request extends keyof Wire> = Record<Exclude<keyof Wire[Request], "wait" | "series">, Check>;

const ofKey = { kind: name, key: text(1, maxKeyBytes), tenant: label, issued_at: time };
const ofMany = { kind: name, tag: label, tenant: label, issued_at: time };
const checks = {
  schedule: {
    ...ofKey,
    tenant: text(0, maxLabelBytes),
    payload: anything,
    id: label,
    at: time,
    after: delay,
    sequence: stepList,
    mode: oneOf("replace", "add", "debounce", "digest"),
    item: label,
    max_items: count(maxItems),
    priority: oneOf("high", "normal", "low"),
    window: text(0, maxWindowBytes),
    grace: span,
    start_within: span,
    give_up_after: span,
    max_wait: span,
    tags: labels,
    cron: string,
    rrule: text(1, maxRuleBytes),
    every: interval,
    count: count(maxOccurrences),
    tz: string,
    until: time,
    catch_up: oneOf("latest", "all"),
    jitter: span,
  } satisfies Checks<"ScheduleRequest">,
  cancel: { ...ofKey, id: label, item: label, force: flag, seal: flag, reason: string } satisfies Checks<"CancelRequest">,
  skip: { ...ofKey, at: time } satisfies Checks<"SkipRequest">,
  pause: { ...ofKey, for: positiveSpan } satisfies Checks<"KindRequest">,
  resume: ofKey,
  erase: ofKey satisfies Checks<"EraseRequest">,
  cancel_all: { ...ofMany, force: flag, reason: string } satisfies Checks<"CancelAllRequest">,
  erase_all: ofMany satisfies Checks<"EraseAllRequest">,
};

export type RowOperation = keyof typeof checks;

/** A request's body that has been checked. Of the other requests, only the fields that the client reads are listed. */
export type Body = Partial<Omit<Wire["ScheduleRequest"], "payload">> & { tag?: string; seal?: boolean };

export interface Row {
  operation: RowOperation;
  body: Body;
  payload: Buffer | null;
}

export function selectsMany({ operation }: Row): boolean {
  return operation === "cancel_all" || operation === "erase_all";
}

export function repeats({ body }: Row): boolean {
  return body.cron !== undefined || body.rrule !== undefined || body.every !== undefined;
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
  if (row.body.sequence) checkSequence(row.body.sequence, row.payload);
  return row;
}

function checkSequence(steps: Wire["Step"][], shared: Buffer | null): void {
  checkSteps(steps);
  const bytes = stepPayloadBytes(steps, shared?.length ?? 0);
  if (bytes > maxPayloadBytes) throw new RangeError(`the steps' payloads have ${bytes} bytes, and the limit is ${maxPayloadBytes}`);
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
  const { at, id, item, seal, tag, tenant } = row.body;
  switch (row.operation) {
    case "schedule":
      return mistakeOfTimes(row) ?? mistakeOfMode(row.body);
    case "cancel":
      if (item && (id ?? seal)) return "a cancel of an item takes no id and no seal";
      return seal && id ? "a seal covers every action of the key, so it takes no id" : undefined;
    case "skip":
      return at ? undefined : "a skip in a transaction needs at, as a row cannot fix which occurrence is the next; preview gives the times";
    case "pause":
    case "resume":
    case "erase":
      return undefined;
    case "cancel_all":
    case "erase_all":
      return (tag === undefined) === (tenant === undefined) ? "give either a tag or a tenant" : undefined;
  }
}

function mistakeOfTimes(row: Row): string | undefined {
  const { at, after, sequence, cron, rrule, every, count, window } = row.body;
  if ([sequence, cron, rrule, every].filter((given) => given !== undefined).length > 1) {
    return "give only one of sequence, cron, rrule and every";
  }
  if (repeats(row)) return window ? "a series takes no window" : undefined;
  if (count) return "count is for a series";
  if (sequence) return (at ?? after) ? "a sequence has the fire times in its steps, so it takes no at or after" : undefined;
  return (at === undefined) === (after === undefined) ? "a single action needs either at or after" : undefined;
}

function mistakeOfMode({ mode, sequence, item, max_items: most }: Body): string | undefined {
  // With no mode, the kind's default decides, and only the server knows that.
  if (!mode) return undefined;
  if (sequence && mode !== "replace") return `a sequence replaces the key's earlier schedules, so its mode cannot be ${mode}`;
  if (mode === "digest") return item ? undefined : "the mode digest needs an item";
  return (item ?? most) ? "item and maxItems are for the mode digest" : undefined;
}
