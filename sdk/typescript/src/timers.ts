import { performance } from "node:perf_hooks";
import timers from "node:timers";
import { onAbort } from "./signals.js";

// These are taken at the start, so that a test runner's fake timers do not freeze the client.
export const { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate } = timers;

/** Milliseconds on a clock that never jumps. */
export const now: () => number = performance.now.bind(performance);

/** Waits, and returns early if the signal is aborted. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      stopListening();
      resolve();
    };
    const timer = setTimeout(end, ms);
    const stopListening = onAbort(signal, end);
  });
}
