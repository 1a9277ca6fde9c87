import { membersOf } from "./endings.js";
import { isError, messageOf } from "./errors.js";
import type { Job } from "./job.js";

export type ErrorHook<P> = (error: unknown, job?: Job<P>) => unknown;

const mostShown = 20;

/** Gives the stacks of an error and its causes. Other fields are left out, as those of an HTTP client's errors hold its secrets. */
function stacksOf(thrown: unknown): string {
  const queue = [{ label: "", error: thrown }];
  const lines: string[] = [];
  try {
    for (const { label, error } of queue) {
      if (lines.length === mostShown) break;
      const message = messageOf(error);
      const stack = isError(error) ? (error.stack ?? "") : "";
      lines.push(label + (stack.includes(message) ? stack : `${message}\n${stack}`.trimEnd()));
      if (!isError(error)) continue;
      for (const member of membersOf(error).slice(0, mostShown)) queue.push({ label: "one of its errors: ", error: member });
      if (error.cause !== undefined) queue.push({ label: "caused by: ", error: error.cause });
    }
  } catch {
    lines.push("a value that cannot be shown");
  }
  return lines.join("\n");
}

/** Lets a test server hear what the handler of a worker throws. The package does not export it. */
export const failureListeners = new WeakMap<object, (error: unknown) => void>();

/** Tells the log and `onError` what has gone wrong in a worker. It never throws. */
export class Reports<P> {
  constructor(
    private readonly kind: string,
    private readonly log: (text: string) => unknown,
    private readonly onError: ErrorHook<P> | undefined,
    private readonly worker: object,
  ) {}

  handlerFailed(error: unknown, job: Job<P>): void {
    failureListeners.get(this.worker)?.(error);
    this.#write(`the handler of ${JSON.stringify(job.key)} failed in attempt ${job.attempt}: ${stacksOf(error)}`);
    void this.#hand(error, job);
  }

  /** Reports something that needs a person. */
  fault(error: Error, job?: Job<P>): void {
    this.#write(error.message);
    void this.#hand(error, job);
  }

  /** Reports something that may pass by itself, and may come many times. */
  trouble(error: unknown, job?: Job<P>): void {
    if (this.onError) void this.#hand(error, job);
    else this.#write(messageOf(error));
  }

  async #hand(error: unknown, job: Job<P> | undefined): Promise<void> {
    try {
      // A hook such as console.error would print an argument that is undefined.
      await (job ? this.onError?.(error, job) : this.onError?.(error));
    } catch (failure) {
      this.#write(`onError failed on ${JSON.stringify(messageOf(error))}: ${stacksOf(failure)}`);
    }
  }

  #write(text: string): void {
    // An error may quote a payload, which must not steer a terminal.
    const plain = text.replace(/(?![\n\t])\p{Cc}/gu, "\uFFFD");
    const write = async () => await this.log(`unless: the worker of ${this.kind}: ${plain}`);
    // A log that fails leaves no place to say so.
    write().catch(() => undefined);
  }
}
