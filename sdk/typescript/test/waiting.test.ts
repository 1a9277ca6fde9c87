import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ApiError, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { deferred, limit, work } from "./support.js";

const flags = ["--sync", "interval", "--pull", "send"];
const server = new Server();
await server.start(flags);
after(() => server.remove());
const unless = new Unless({ url: server.url });
const send = unless.kind("send");
const hold = unless.kind("hold");

/** Returns a kind that calls `between` before its second request, which is the first that waits. */
function pausing(between: () => Promise<unknown>) {
  let requests = 0;
  const intercept: typeof fetch = async (url, init) => {
    if (++requests === 2) await between();
    return fetch(url, init);
  };
  return new Unless({ url: server.url, fetch: intercept }).kind("hold");
}

test("waitFor gives the action and its output, even if it is scheduled later", limit, async (t) => {
  work(t, send, (job) => job.setOutput({ message_id: "m-1" }));
  const waiting = send.waitFor("a");
  await send.schedule("a", null, { after: 0 });
  const { done, action, output } = await waiting;
  assert.deepEqual([done, action?.state, output], [true, "completed", { message_id: "m-1" }]);
});

test("waitFor ends at its timeout, its signal or an erase", limit, async () => {
  await hold.schedule("b", null, { after: "1h" });
  const { done, action } = await hold.waitFor("b", { timeout: 50 });
  assert.deepEqual([done, action?.state], [false, "waiting"]);
  await assert.rejects(hold.waitFor("b", { timeout: -1 }), RangeError);
  await assert.rejects(hold.waitFor("b", { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  await assert.rejects(pausing(() => hold.erase("b")).waitFor("b"), (error) => error instanceof ApiError && error.code === "not_found");
});

test("waitFor keeps to an occurrence that ends between two requests", limit, async () => {
  const first = await hold.schedule("c", null, { cron: "0 0 1 1 *", tz: "UTC" });
  const { action } = await pausing(() => hold.skip("c")).waitFor("c", { timeout: 10_000 });
  assert.deepEqual([action?.id, action?.state], [first.action?.id, "cancelled"]);
});

test("waitFor outlasts a restart", limit, async () => {
  const killed = deferred();
  const waiting = pausing(() => server.kill().then(killed.resolve)).waitFor("d");
  await killed.promise;
  await server.start(flags);
  await hold.schedule("d", null, { after: "1h" });
  await hold.cancel("d");
  assert.equal((await waiting).action?.state, "cancelled");
});
