import { now, pause } from "./timers.js";
import { backoff, isTransient, type Transport } from "./transport.js";
import type { AwaitResult, CallOptions } from "./types.js";

export interface WaitOptions extends CallOptions {
  /** The action. Without it, the wait ends when the key has nothing left to run, or with a series' next occurrence. */
  id?: string | undefined;
  /** After this many milliseconds the result has `done: false`. By default there is no limit. */
  timeout?: number | undefined;
}

/** The longest wait of one request, which ordinary proxies allow. */
const longestPoll = 25_000;
/** How long the server may take beyond the wait that it was given. */
const leeway = 25_000;

/** Asks until the action is done or the time is up. Once the server has answered, it may be away for any time. */
export async function waitFor<O>(transport: Transport, kind: string, key: string, options: WaitOptions): Promise<AwaitResult<O>> {
  const { timeout = Infinity, signal } = options;
  if (typeof timeout !== "number" || !(timeout >= 0)) throw new RangeError("timeout must be a number of milliseconds, and not negative");
  const deadline = now() + timeout;
  const left = () => Math.max(deadline - now(), 0);
  const mayPass = (error: unknown) => isTransient(error) && left() > 0;
  const ask = (id: string | undefined, wait: number) =>
    transport.once<AwaitResult<O>>("v1/await", { query: { kind, key, id, wait }, timeout: wait + leeway, signal });

  let id = options.id;
  let result = await transport.retrying(() => ask(id, 0), signal, mayPass);
  for (let failures = 0; !result.done && (failures > 0 || left() > 0);) {
    // Or an occurrence that ends between two requests would be passed over for the next.
    if (result.action?.seriesId) id = result.action.id;
    try {
      result = await ask(id, Math.min(left(), longestPoll));
      failures = 0;
    } catch (error) {
      if (!mayPass(error)) throw error;
      await pause(Math.min(backoff(failures++, error), left()), signal);
    }
  }
  return result;
}
