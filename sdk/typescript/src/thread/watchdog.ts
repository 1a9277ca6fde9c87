import { setInterval, setTimeout } from "../timers.js";

const reportAfter = 30_000;
const longestTick = 1000;

interface Reactions {
  ping: () => void;
  /** The event loop has been blocked for long enough to say so. */
  onSlow: (ms: number) => void;
  /** It has been blocked for maxBlocked. */
  onStuck: (ms: number) => void;
}

/** Finds that the worker's event loop is blocked. It counts its own ticks, so a process that was frozen as a whole is not. */
export class Watchdog {
  readonly #ping: () => void;
  #unanswered = 0;
  #pongs = 0;

  constructor(maxBlocked: number, { ping, onSlow, onStuck }: Reactions) {
    this.#ping = ping;
    const tick = Math.min(longestTick, maxBlocked / 10);
    const slow = Math.min(reportAfter, maxBlocked / 2);
    setInterval(() => {
      const ticks = this.#unanswered++;
      if (ticks === 0) ping();
      else if (ticks === Math.ceil(slow / tick)) onSlow(slow);
      else if (ticks === Math.ceil(maxBlocked / tick)) onStuck(maxBlocked);
    }, tick);
  }

  /** Calls back unless the event loop answers soon. */
  ifBlocked(callback: () => void): void {
    const pongs = this.#pongs;
    this.#ping();
    setTimeout(() => {
      if (this.#pongs === pongs) callback();
    }, longestTick);
  }

  pong(): void {
    this.#unanswered = 0;
    this.#pongs++;
  }
}
