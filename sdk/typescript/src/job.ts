import { randomUUID } from "node:crypto";
import type { Claimed } from "./link.js";
import { checkedOutput } from "./output.js";
import type { Action } from "./types.js";

/** One attempt at an action. Its businessKey is the idempotency key. */
export type Job<P> = Omit<Action, "payload" | "output" | "outputEncrypted"> &
  Pick<Claimed<P>, "traceparent" | "tracestate" | "baggage"> & {
    payload: P;
    /** Is aborted when the handler must end. Its reason is a `Stopped`. */
    signal: AbortSignal;
    /**
     * Leaves up to 16 KiB of JSON with the action, if this attempt succeeds. A later call replaces it.
     * For a value that cannot be stored, it throws a Permanent and changes nothing.
     */
    setOutput: (value: unknown) => void;
  };

/** Returning completes the action, and the value is ignored. Throwing retries it, unless the error is a Permanent or a Snooze. */
export type Handler<P> = (job: Job<P>) => unknown;

/** Makes a job to give to a handler in a unit test, with no server. Its `output` is what the handler has set. */
function forTest<P>(payload: P, fields: Partial<Omit<Job<P>, "payload" | "setOutput">> = {}): Job<P> & { output: unknown } {
  const { kind = "test", key = "test", dueAt = new Date().toISOString() } = fields;
  const job: Job<P> & { output: unknown } = {
    id: randomUUID(),
    state: "started",
    issuedAt: dueAt,
    businessKey: `${kind}:${key}:${dueAt}`,
    version: 1,
    attempt: 1,
    lastError: "",
    signal: new AbortController().signal,
    ...fields,
    kind,
    key,
    dueAt,
    payload,
    output: undefined,
    setOutput: (value) => {
      job.output = checkedOutput(value);
    },
  };
  return job;
}

export const Job = { forTest };
