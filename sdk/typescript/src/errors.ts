import { inspect } from "node:util";
import type { Duration, Problem } from "./types.js";

/** The base of the errors that a call ends with. */
export class UnlessError extends Error {
  override name = "UnlessError";
}

/** The server refused the call. */
export class ApiError extends UnlessError {
  override name = "ApiError";
  readonly status: number;
  /** It is undefined if the answer came from something else, such as a proxy. */
  readonly code: Problem["code"] | undefined;
  /** The field at fault, as the HTTP API spells it. */
  readonly field: string | undefined;

  constructor(
    problem: Pick<Problem, "status" | "detail"> & Partial<Problem>,
    /** The answer's Retry-After, in milliseconds. */
    readonly retryAfter?: number,
  ) {
    super(problem.detail);
    this.status = problem.status;
    this.code = problem.code;
    this.field = problem.field;
  }
}

/** The server gave no answer. A command that ends with this error was not recorded. */
export class UnreachableError extends UnlessError {
  override name = "UnreachableError";
}

/** What makes a second sending of a command the same command. */
export interface Identity {
  id?: string | undefined;
  issuedAt?: string | undefined;
}

/**
 * The command may have been recorded. Repeating a schedule, cancel, skip, cancelAll or eraseAll with this id and
 * issuedAt is safe. For the mode "keep" and the other commands, read the timeline first.
 */
export class UnknownOutcomeError extends UnlessError {
  override name = "UnknownOutcomeError";
  readonly id: string | undefined;
  readonly issuedAt: string | undefined;
  /** After scheduleMany, the id and stamp of each item. */
  readonly items: Identity[] | undefined;

  constructor(sent: Identity & { items?: Identity[] }, cause: unknown) {
    super(`the command may have been recorded: ${messageOf(cause)}`, { cause });
    this.id = sent.id;
    this.issuedAt = sent.issuedAt;
    this.items = sent.items;
  }
}

/** A request is not a signed delivery of the expected kind. Answer it with a 401. */
export class WebhookError extends UnlessError {
  override name = "WebhookError";
}

/** A handler throws this to fail its action for good. */
export class Permanent extends Error {
  override name = "Permanent";
}

/** A handler throws this to run again later, without using up an attempt. `cause` becomes the action's snoozeCause. */
export class Snooze extends Error {
  override name = "Snooze";
  /** Holds back the other actions of the kind, or of the tenant, for as long. */
  readonly busy: "kind" | "tenant" | undefined;

  constructor(
    readonly after: Duration,
    options: { busy?: "kind" | "tenant"; cause?: string } = {},
  ) {
    super(options.cause);
    this.busy = options.busy;
  }
}

/** The reason with which a job's signal is aborted when its handler must stop. */
export class Stopped extends Error {
  override name = "Stopped";

  /**
   * "stop" is a forced cancel or the kind's timeout, and "shutdown" is the end of the worker's shutdownTimeout.
   * "lost" means that the server took the job back, and "lease" that its lease could not be renewed in time.
   * After those two, another worker may have the action.
   */
  constructor(readonly why: "stop" | "lost" | "lease" | "shutdown") {
    super(`the job was told to stop (${why})`);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : typeof error === "string" ? error : inspect(error);
}
