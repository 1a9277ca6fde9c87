import type { Handler } from "./job.js";

/** Gives a handler of lists an action that is no digest as a list of one, so that its type always holds. */
export function withItems<P>(handler: Handler<P[]>): Handler<P[]> {
  if (typeof handler !== "function") throw new TypeError("the handler must be a function");
  return (job) => handler(job.items ? job : { ...job, payload: [job.payload as P] });
}
