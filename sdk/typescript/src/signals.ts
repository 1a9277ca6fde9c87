interface Followers {
  callbacks: Set<() => void>;
  listener: () => void;
}

const followed = new WeakMap<AbortSignal, Followers>();

/**
 * Calls back when a signal is aborted, and returns the function that ends that. All calls share one listener on a
 * signal, since Node.js warns of a leak at the eleventh, and the limit is its owner's to set.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal) return () => undefined;
  const { callbacks, listener } = followed.get(signal) ?? follow(signal);
  const own = () => callback();
  callbacks.add(own);
  return () => {
    if (!callbacks.delete(own) || callbacks.size > 0) return;
    signal.removeEventListener("abort", listener);
    followed.delete(signal);
  };
}

function follow(signal: AbortSignal): Followers {
  const callbacks = new Set<() => void>();
  const listener = () => callbacks.forEach((callback) => callback());
  signal.addEventListener("abort", listener);
  followed.set(signal, { callbacks, listener });
  return { callbacks, listener };
}
