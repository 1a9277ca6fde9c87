import { types } from "node:util";
import { isLosslessNumber, LosslessNumber } from "lossless-json";

const loneSurrogate = /\p{Surrogate}/u;
const privateMember = /\bthis\??\.#/;

/**
 * Copies a value as plain JSON data, so that a later change does not reach a request that is still to be sent.
 * It throws, naming the part at fault, where JSON.stringify would drop or change data in silence.
 */
export function toJsonValue(value: unknown, path: string, ancestors = new Set<object>()): unknown {
  switch (typeof value) {
    case "undefined":
    case "boolean":
    case "bigint":
      return value;
    case "string":
      return checkedText(value, path);
    case "number":
      return checkedNumber(value, path);
    case "object":
      break;
    default:
      throw new TypeError(`${path} is a ${typeof value}, which JSON cannot hold`);
  }
  if (value === null || isLosslessNumber(value)) return value;
  if (ancestors.has(value)) throw new TypeError(`${path} contains itself`);
  ancestors.add(value);
  const data = hasToJson(value) ? askForJson(value, path) : value;
  const copy = isContainer(data) ? copyContainer(data, path, ancestors) : toJsonValue(data?.valueOf() ?? null, path);
  ancestors.delete(value);
  return copy;
}

function checkedText(text: string, path: string): string {
  if (loneSurrogate.test(text)) {
    throw new TypeError(`${path} has half of a surrogate pair, which is not valid Unicode; slice can cut a character in two`);
  }
  return text;
}

function checkedNumber(value: number, path: string): number | LosslessNumber {
  if (!Number.isFinite(value)) throw new RangeError(`${path} is ${value}, which JSON cannot hold`);
  // In plain digits, such a number would pass for an exact integer, and come back as a bigint.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? new LosslessNumber(value.toExponential()) : value;
}

interface HasToJson {
  toJSON(): unknown;
}

function hasToJson(value: object): value is HasToJson {
  return typeof (value as Partial<HasToJson>).toJSON === "function";
}

function askForJson(value: HasToJson & object, path: string): unknown {
  const data = value.toJSON();
  if (data === undefined) throw new TypeError(`${path} has a toJSON that returns nothing`);
  // The dates of other libraries show that they are invalid as a Date does.
  if (data === null && Number.isNaN(value.valueOf())) throw new RangeError(`${path} is an invalid Date`);
  return data;
}

function isContainer(value: unknown): value is object {
  return typeof value === "object" && value !== null && !types.isBoxedPrimitive(value);
}

function copyContainer(value: object, path: string, ancestors: Set<object>): unknown {
  if (isLosslessNumber(value)) return value;
  if (Array.isArray(value)) {
    return Array.from(value, (item: unknown, i) => {
      if (item === undefined) throw new TypeError(`${path}[${i}] is undefined, and would arrive as null`);
      return toJsonValue(item, `${path}[${i}]`, ancestors);
    });
  }
  const loss = lossOf(value);
  if (loss) throw new TypeError(`${path} ${loss}; convert it to a plain object or an array, or give it a toJSON`);
  // A field that is undefined is left out, and reads the same when it arrives.
  const fields = Object.entries(value).map(([name, field]): [string, unknown] => [
    checkedText(name, `a name in ${path}`),
    toJsonValue(field, `${path}.${name}`, ancestors),
  ]);
  return Object.fromEntries(fields);
}

/** Says what an object has beyond its own enumerable fields, which are all that JSON keeps. */
function lossOf(value: object): string | undefined {
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (type !== "Object") return `is of the type ${type}, which JSON cannot hold`;
  for (const prototype of prototypesOf(value)) {
    for (const [name, member] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (typeof member.value !== "function") {
        if (member.get || member.enumerable) return `would arrive without ${name}, which is not its own field`;
      } else if (privateMember.test(Function.prototype.toString.call(member.value))) {
        // Only the source of a class shows that it has private fields.
        return "would arrive without its private fields";
      } else if (name !== "constructor" && Object.keys(value).length === 0) {
        return "has methods and no fields, and would arrive empty";
      }
    }
  }
  return undefined;
}

/** Yields all but Object.prototype, which it knows by its place, since each vm context has its own. */
function* prototypesOf(value: object): Generator<object, void> {
  let prototype = Object.getPrototypeOf(value) as object | null;
  while (prototype) {
    const next = Object.getPrototypeOf(prototype) as object | null;
    if (next) yield prototype;
    prototype = next;
  }
}
