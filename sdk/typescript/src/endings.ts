// Turns what a handler has thrown into the result of its attempt.
import { isError, messageOf, Permanent, Snooze, Stopped } from "./errors.js";
import type { Duration, Fields, Wire } from "./types.js";

export type Ending = Fields<Wire["FinishRequest"], "token">;

type Verdict = Permanent | Snooze;

/** Bounds the search, since causes may form a circle. */
const mostErrors = 10_000;
const deepest = 100;

const unitLengths: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** The server keeps 1 KiB of an error's text, and refuses half a surrogate pair. */
export function sendable(message: string): string {
  return Buffer.from(message.slice(0, 1024)).toString();
}

/** The errors that an AggregateError gathers. It is known by its name, since each of Jest's realms has its own class. */
export function membersOf(error: Error): unknown[] {
  const { errors } = error as Partial<AggregateError>;
  return (error instanceof AggregateError || error.name === "AggregateError") && Array.isArray(errors) ? errors : [];
}

/** It serves only to compare durations. The server reads the one that is sent. */
function roughLength(duration: Duration): number {
  if (typeof duration === "number") return duration;
  const parts = [...duration.matchAll(/([\d.]+)([a-zµ]+)/g)];
  return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (unitLengths[unit] ?? 0), 0);
}

/** Finds the outermost Permanent or Snooze. A group has one only if every member does, as any other failure needs its retry. */
function verdictOf(error: unknown, budget = { left: mostErrors }, depth = 0): Verdict | undefined {
  if (error instanceof Permanent || error instanceof Snooze) return error;
  if (!isError(error) || budget.left-- <= 0 || depth > deepest) return undefined;
  const members = membersOf(error);
  if (members.length === 0) return verdictOf(error.cause, budget, depth + 1);
  const verdicts = members.map((member) => verdictOf(member, budget, depth + 1));
  if (verdicts.includes(undefined)) return undefined;
  const snoozes = verdicts.filter((verdict) => verdict instanceof Snooze);
  return snoozes.sort((a, b) => roughLength(b.after) - roughLength(a.after))[0] ?? verdicts[0];
}

/** Reports whether a handler has only passed on the stop that it was told, as an AbortError does. */
function passesOn(error: unknown, signal: AbortSignal): boolean {
  return signal.aborted && (error === signal.reason || (isError(error) && error.cause === signal.reason));
}

function judge(error: unknown, signal: AbortSignal): { ending: Ending; isFault: boolean } {
  const verdict = verdictOf(error);
  if (verdict instanceof Snooze) {
    const { after, busy, message } = verdict;
    return { ending: { result: "snooze", after, busy, error: sendable(message) || undefined }, isFault: false };
  }
  if (verdict) {
    const [outer, inner] = [messageOf(error), messageOf(verdict)];
    return { ending: { result: "permanent", error: sendable(outer.includes(inner) ? outer : `${outer}: ${inner}`) }, isFault: true };
  }
  return { ending: failureOf(signal.aborted ? signal.reason : error), isFault: !passesOn(error, signal) };
}

/** Returns the result for an error or a stop that is neither a Permanent nor a Snooze. */
export function failureOf(error: unknown): Ending {
  if (error instanceof Stopped && error.why === "shutdown") return { result: "shutdown" };
  return { result: "error", error: sendable(messageOf(error)) };
}

/** Returns the result for a thrown value, and whether that is a fault to report. */
export function endingOf(error: unknown, signal: AbortSignal): { ending: Ending; isFault: boolean } {
  try {
    return judge(error, signal);
  } catch {
    // A getter or a proxy can throw at any look.
    return { ending: { result: "error", error: sendable(messageOf(error)) }, isFault: true };
  }
}
