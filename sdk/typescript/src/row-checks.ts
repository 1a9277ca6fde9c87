// The checks of single values in an outbox row.
import { inspect } from "node:util";
import { durationMicros, isTime } from "./times.js";

export const maxLabelBytes = 128;
const maxSpanMicros = 100 * 365 * 864e8;

/** Returns what the value must be, if it is not. */
export type Check = (value: unknown) => string | undefined;

export function check(field: string, value: unknown, test: Check): void {
  const wanted = test(value);
  if (wanted) throw new RangeError(`${field} must be ${wanted}, not ${inspect(value, { maxStringLength: 60, maxArrayLength: 8 })}`);
}

export function text(least: number, most: number): Check {
  return (value) => {
    const bytes = typeof value === "string" ? Buffer.byteLength(value) : -1;
    return bytes >= least && bytes <= most ? undefined : `a string of ${least} to ${most} bytes`;
  };
}

export function oneOf(...values: unknown[]): Check {
  return (value) => (values.includes(value) ? undefined : `one of ${values.join(", ")}`);
}

export function count(most: number): Check {
  return (value) =>
    Number.isInteger(value) && Number(value) >= 1 && Number(value) <= most ? undefined : `a whole number from 1 to ${most}`;
}

function duration(least: number, tooShort: string): Check {
  return (value) => {
    const micros = durationMicros(value);
    if (micros === undefined) return 'milliseconds as a number, or a string with a unit, such as "15m"';
    if (micros < least) return tooShort;
    return micros > maxSpanMicros ? "under 100 years" : undefined;
  };
}

export const anything: Check = () => undefined;
export const string: Check = (value) => (typeof value === "string" ? undefined : "a string");
export const name: Check = (value) => (typeof value === "string" && /^[\w-]{1,64}$/.test(value) ? undefined : "1 to 64 of A-Z a-z 0-9 _ -");
export const time: Check = (value) => (isTime(value) && value >= "1970" ? undefined : "a Date or an RFC 3339 time, from 1970 on");
export const label = text(1, maxLabelBytes);
export const labels: Check = (value) => (Array.isArray(value) && !value.some(label) ? undefined : `strings of 1 to ${maxLabelBytes} bytes`);
export const delay = duration(-maxSpanMicros, "under 100 years");
export const span = duration(0, "zero or more");
export const positiveSpan = duration(1, "more than zero");
export const flag = oneOf(true, false);
export const interval: Check = (value) => (typeof value === "string" && /^\d+mo$/.test(value) ? undefined : span(value));
