/** The defaults that the Python client has too. Times are in milliseconds. */
export const defaults = {
  timeout: 35_000,
  retryFor: 30_000,
  concurrency: 10,
  shutdownTimeout: 20_000,
  abandonAfter: 30_000,
  maxAbandoned: 100,
} as const;
