import { inspect, types } from "node:util";
import type { Duration, Problem } from "./types.js";

/** Makes `instanceof` hold for the errors of another copy of this package too, as when it is both imported and required. */
export function brand(type: { prototype: Error }, name: string): void {
  const mark = Symbol.for(`unless-client.${name}`);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: object, value: unknown): boolean {
      // A user's subclass inherits this method, and must match only its own instances.
      return this === type ? mark in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
}

/** The base of the errors that a call ends with. */
export class UnlessError extends Error {
  static {
    brand(this, "UnlessError");
  }
  override name = "UnlessError";
}

/** The server refused the call. */
export class ApiError extends UnlessError {
  static {
    brand(this, "ApiError");
  }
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
  static {
    brand(this, "UnreachableError");
  }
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
  static {
    brand(this, "UnknownOutcomeError");
  }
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
  static {
    brand(this, "WebhookError");
  }
  override name = "WebhookError";
}

/** A handler throws this to fail its action for good. */
export class Permanent extends Error {
  static {
    brand(this, "Permanent");
  }
  override name = "Permanent";
}

/** A handler throws this to run again later, without using up an attempt. `cause` becomes the action's snoozeCause. */
export class Snooze extends Error {
  static {
    brand(this, "Snooze");
  }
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
  static {
    brand(this, "Stopped");
  }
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

/** A worker gave up a handler that went on after it was told to stop. `onError` gets it. */
export class Abandoned extends Error {
  static {
    brand(this, "Abandoned");
  }
  override name = "Abandoned";
}

/** A worker cannot go on, because too many handlers never ended or its heartbeats have failed. Let it end the process. */
export class WorkerError extends UnlessError {
  static {
    brand(this, "WorkerError");
  }
  override name = "WorkerError";
}

/** Under Jest, the errors of Node.js itself are no instances of the test's Error. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** Describes anything that can be thrown, and never throws itself. */
export function messageOf(error: unknown): string {
  try {
    if (typeof error === "string") return error;
    if (!isError(error)) return inspect(error);
    const text: unknown = error.message || error.name;
    return typeof text === "string" ? text : inspect(text);
  } catch {
    return "a value that cannot be shown";
  }
}
