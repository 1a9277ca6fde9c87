import { isLosslessNumber, stringify } from "lossless-json";
import { messageOf, Permanent } from "./errors.js";
import { toJsonValue } from "./values.js";

const maxBytes = 16 * 1024;
const maxDepth = 64;

/**
 * Returns a copy of a handler's output as JSON data. It throws for one that the server would refuse.
 * The error is a Permanent, since a retry would repeat the work only to be refused again.
 */
export function checkedOutput(value: unknown): unknown {
  let output: unknown;
  try {
    output = toJsonValue(value, "output");
  } catch (error) {
    throw new Permanent(messageOf(error), { cause: error });
  }
  if (depthOf(output) > maxDepth) throw new Permanent(`output is nested more than ${maxDepth} deep`);
  const bytes = Buffer.byteLength(stringify(output) ?? "");
  if (bytes > maxBytes) throw new Permanent(`output is ${bytes} bytes; the limit is 16 KiB`);
  return output;
}

function depthOf(value: unknown): number {
  if (typeof value !== "object" || value === null || isLosslessNumber(value)) return 0;
  return 1 + Object.values(value).reduce((deepest: number, part) => Math.max(deepest, depthOf(part)), 0);
}
