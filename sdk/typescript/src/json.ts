import { isInteger, isSafeNumber, LosslessNumber, parse, stringify } from "lossless-json";
import { durationFields, timeFields } from "./types.js";

function parseNumber(digits: string): number | bigint | LosslessNumber {
  if (isSafeNumber(digits)) return Number(digits);
  return isInteger(digits) ? BigInt(digits) : new LosslessNumber(digits);
}

/** Parses JSON and rounds no number. As in JSON.parse, the last of two fields with one name stands. */
export function parseJson(text: string): unknown {
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

// The names inside these fields are data, so they keep their spelling.
const verbatim = new Set(["payload", "counts", "outcomes", "states"]);

function camelCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(camelCase);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => [
      name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
      verbatim.has(name) ? field : camelCase(field),
    ]),
  );
}

export function decode(text: string): unknown {
  return camelCase(parseJson(text));
}

const times = new Set<string>(timeFields);
const durations = new Set<string>(durationFields);

/** Spells a request's fields as the server does. */
export function toWire(fields: object): Record<string, unknown> {
  const wire: Record<string, unknown> = {};
  for (const [field, value] of Object.entries(fields) as [string, unknown][]) {
    const name = field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    if (value instanceof Date && times.has(name)) {
      if (Number.isNaN(value.getTime())) throw new RangeError(`${field} is an invalid Date`);
      wire[name] = value.toISOString();
    } else if (typeof value === "number" && durations.has(name)) {
      wire[name] = `${Number(value.toFixed(3))}ms`;
    } else if (value !== undefined) {
      wire[name] = value;
    }
  }
  return wire;
}

export function encode(fields: object): string {
  return stringify(toWire(fields)) ?? "{}";
}
