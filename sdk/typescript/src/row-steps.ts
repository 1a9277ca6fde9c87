// The checks of a sequence in an outbox row.
import { stringify } from "lossless-json";
import { type Check, check, delay, time } from "./row-checks.js";
import { durationMicros, toMicros } from "./times.js";
import type { Wire } from "./types.js";

type Step = Wire["Step"];

const maxSteps = 64;

export const stepList: Check = (value) => {
  const fits = Array.isArray(value) && value.length >= 1 && value.length <= maxSteps;
  return fits && value.every((step) => typeof step === "object" && step !== null) ? undefined : `a list of 1 to ${maxSteps} steps`;
};

export function checkSteps(steps: Step[]): void {
  for (const [i, step] of steps.entries()) {
    checkStep(step, `step ${i + 1}`);
    const previous = steps[i - 1];
    if (previous && isOutOfOrder(previous, step)) {
      throw new RangeError(`step ${i + 1} is no later than step ${i}; every delay counts from the stamp, not from the step before`);
    }
  }
}

function checkStep(step: Step, name: string): void {
  const unknown = Object.keys(step).find((field) => !["at", "after", "payload"].includes(field));
  if (unknown !== undefined) throw new TypeError(`${JSON.stringify(unknown)} is no option of ${name}`);
  if (!step.at === !step.after) throw new TypeError(`${name} needs either at or after`);
  if (step.at) check(`at of ${name}`, step.at, time);
  else check(`after of ${name}`, step.after, delay);
}

/** A time and a delay cannot be compared until the row has its stamp, so the relay does that. */
function isOutOfOrder(first: Step, second: Step): boolean {
  if (first.at && second.at) return toMicros(second.at) <= toMicros(first.at);
  const [from, to] = [durationMicros(first.after), durationMicros(second.after)];
  return from !== undefined && to !== undefined && to <= from;
}

/** Adds up the payloads of the steps. That of the schedule counts once, if any step has none of its own. */
export function stepPayloadBytes(steps: Step[], sharedBytes: number): number {
  const sizes = steps.map(({ payload }) => Buffer.byteLength(stringify(payload) ?? ""));
  return sizes.reduce((sum, size) => sum + size, sizes.includes(0) ? sharedBytes : 0);
}
