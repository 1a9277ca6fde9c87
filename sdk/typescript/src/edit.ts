import { inspect } from "node:util";
import { isLosslessNumber, stringify } from "lossless-json";
import { toJsonValue } from "./values.js";

/** Changes a payload in place, or returns the new one. It may be run more than once, so it should do nothing else. */
// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A function that changes it in place returns nothing.
export type Edit<P> = (payload: P) => P | void | Promise<P | void>;

type Fields = Record<string, unknown>;

function hasParts(value: unknown): value is object {
  return typeof value === "object" && value !== null && !isLosslessNumber(value);
}

function isFields(value: unknown): value is Fields {
  return hasParts(value) && !Array.isArray(value);
}

/** Adds a value's objects and arrays, at any depth, to a set. */
function collectParts(value: unknown, parts: Set<unknown>): Set<unknown> {
  if (!hasParts(value) || parts.has(value)) return parts;
  parts.add(value);
  for (const part of Object.values(value)) collectParts(part, parts);
  return parts;
}

/** Returns a copy that strikes each field off `unseen` when it is read or set. A Proxy would fail in structuredClone. */
function watched(fields: Fields, unseen: Set<string>): Fields {
  const copy: Fields = Object.defineProperty({}, inspect.custom, { value: () => ({ ...copy }) });
  for (const name of Object.keys(fields)) {
    const see = (value: unknown) => {
      unseen.delete(name);
      Reflect.defineProperty(copy, name, { value, writable: true });
      return value;
    };
    unseen.add(name);
    Object.defineProperty(copy, name, { enumerable: true, configurable: true, get: () => see(fields[name]), set: see });
  }
  return copy;
}

/** Tells `(p) => p.count + 1`, whose result would be dropped, from `(p) => p.state = "paid"` on an order that is paid already. */
function isLostResult(returned: unknown, given: unknown, base: unknown): boolean {
  if (typeof returned !== "string" && typeof returned !== "number") return false;
  const before = stringify(base) ?? "";
  return stringify(toJsonValue(given, "payload")) === before && !before.includes(JSON.stringify(returned));
}

/**
 * Runs an edit, and returns the payload before and after it. The server changes only what differs between the two.
 *
 * An arrow function such as `(p) => p.items.push(item)` returns something by accident. So what it returns is the
 * new payload only if it is a new object for an object, or a new array for an array that was left alone.
 */
export async function applyEdit<P>(stored: unknown, edit: Edit<P>): Promise<{ base: unknown; payload: unknown }> {
  const base = toJsonValue(stored, "payload");
  const oldParts = collectParts(stored, new Set());
  const unseen = new Set<string>();
  const given = isFields(stored) ? watched(stored, unseen) : stored;
  const returned: unknown = await edit(given as P);

  if (!hasParts(given)) return { base, payload: returned === undefined ? given : returned };
  // Types are gone at run time. A field that the function never saw is taken for one that its type lacks, and stays.
  const unknown = [...unseen].filter((name) => Object.hasOwn(given, name));
  if (isLostResult(returned, given, base)) {
    throw new TypeError("the function has changed nothing, and its result is no payload; change the payload, or return a new one");
  }
  if (!hasParts(returned) || oldParts.has(returned) || collectParts(given, new Set()).has(returned)) return { base, payload: given };
  if (isFields(base) && isFields(returned)) {
    const known = Object.entries(base).filter(([name]) => Object.hasOwn(returned, name) || !unknown.includes(name));
    return { base: Object.fromEntries(known), payload: returned };
  }
  if (Array.isArray(returned) && Array.isArray(given) && stringify(toJsonValue(given, "payload")) === stringify(base)) {
    return { base, payload: returned };
  }
  throw new TypeError("it is unclear whether the function has returned the new payload; return that, or change it and return nothing");
}
