import { compareNumber, isInteger, LosslessNumber, parse, stringify } from "lossless-json";
import { messageOf } from "./errors.js";
import { takeOutPayloads, UnreadablePayload } from "./payloads.js";
import { refuseTransaction } from "./postgres.js";
import { durationFields, timeFields } from "./types.js";
import { toJsonValue } from "./values.js";
import { splitZone, zoneOf } from "./zones.js";

function parseNumber(digits: string): number | bigint | LosslessNumber {
  const near = Number(digits);
  if (isInteger(digits)) return Number.isSafeInteger(near) ? near : BigInt(digits);
  const keepsEveryDigit = Number.isFinite(near) && compareNumber(digits, String(near)) === 0;
  return keepsEveryDigit ? near : new LosslessNumber(digits);
}

/** Parses JSON and rounds no number. As in JSON.parse, the last of two fields with one name stands. */
export function parseJson(text: string): unknown {
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

// The names inside these fields are data, so they keep their spelling.
const verbatim = new Set(["counts", "outcomes", "states"]);

function camelCase(value: unknown, readPayload: (field: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => camelCase(item, readPayload));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => {
      if (name === "payload" || name === "output") return [name, readPayload(field)];
      const camel = name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
      return [camel, verbatim.has(name) ? field : camelCase(field, readPayload)];
    }),
  );
}

function parsePayload(text: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    return new UnreadablePayload(`the payload cannot be read: ${messageOf(error)}`, { cause: error });
  }
}

/** Reads an answer. A payload or an output that cannot be parsed, as when it is nested too deep, does not spoil the rest. */
export function decode(text: string): unknown {
  try {
    return camelCase(parseJson(text), (payload) => payload);
  } catch {
    const { rest, payloads } = takeOutPayloads(text);
    return camelCase(parseJson(rest), (index) => parsePayload(payloads[index as number] ?? ""));
  }
}

const times = new Set<string>(timeFields);
const durations = new Set<string>(durationFields);

/** Checks a request's fields, and returns a copy that is spelled as the server does. A second pass changes nothing. */
export function toWire(fields: object): Record<string, unknown> {
  refuseTransaction(fields);
  const wire: Record<string, unknown> = {};
  let zoneOfAt: string | undefined;
  for (const [field, given] of Object.entries(fields) as [string, unknown][]) {
    if (given === undefined) continue;
    const name = field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    const value = toJsonValue(given, field);
    if (typeof value === "string" && times.has(name)) {
      const { time, zone } = splitZone(value);
      wire[name] = time;
      if (name === "at") zoneOfAt = zone ?? zoneOf(given);
    } else if (typeof given === "number" && durations.has(name)) {
      wire[name] = `${Number(given.toFixed(3))}ms`;
    } else if (name === "sequence" && Array.isArray(value)) {
      wire[name] = value.map(stepToWire);
    } else {
      wire[name] = value;
    }
  }
  // An rrule names its own zone.
  if (zoneOfAt && (wire.cron ?? wire.every)) wire.tz ??= zoneOfAt;
  return wire;
}

/** What is no step is passed on, to be refused by the server or by the checks of a row. */
function stepToWire(step: unknown): unknown {
  return typeof step === "object" && step !== null ? toWire(step) : step;
}

export function encode(fields: object): string {
  return stringify(toWire(fields)) ?? "{}";
}
