import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, LosslessNumber, UnknownOutcomeError, Unless, UnreachableError } from "unless-client";
import { Server } from "../examples/server.js";
import { collect, limit, loseAnswer, proxy } from "./support.js";

const server = new Server();
await server.start([]);
after(() => server.remove());
const { url } = server;
const unless = new Unless({ url });
const hold = unless.kind("hold");
const later = { after: "1h" };

test("each command and list reaches the server", limit, async () => {
  const kind = unless.kind<{ seat_no: number }>("all");
  const items = ["a", "b", "c", ""].map((key) => ({ key, payload: { seat_no: 1 }, after: 3_600_000, giveUpAfter: "1d", tags: ["t"] }));
  const results = await kind.scheduleMany(items);
  assert.deepEqual(
    results.map((result) => result.outcome),
    ["scheduled", "scheduled", "scheduled", undefined],
  );
  assert.ok(results[3]?.error instanceof ApiError && results[3].error.field === "key");
  const listed = await collect(unless.actions({ kind: "all", state: ["waiting", "failed"], limit: 1 }));
  assert.deepEqual(
    listed.map((action) => action.key),
    ["a", "b", "c"],
  );
  assert.equal((await kind.reschedule("a", { at: new Date("2099-01-01T00:00:00.5Z") })).action?.dueAt, "2099-01-01T00:00:00.5Z");
  assert.equal((await kind.update("a", { seat_no: 2 })).outcome, "updated");
  assert.equal((await kind.timeline("a")).actions[0]?.payload?.seat_no, 2);
  assert.equal((await kind.retry("a")).outcome, "not_found");
  assert.equal((await kind.compensate("none")).outcome, "not_found");
  assert.equal((await kind.erase("a")).outcome, "erased");
  assert.equal((await unless.requireEncryption(false)).required, false);
  assert.equal((await kind.pause()).paused, true);
  assert.equal((await kind.resume()).paused, false);

  assert.equal((await kind.schedule("s", { seat_no: 3 }, { cron: "0 2 1 1 *", tz: "UTC", tenant: "north" })).series?.state, "active");
  assert.equal((await kind.skip("s")).outcome, "cancelled");
  assert.equal((await kind.pauseSeries("s")).outcome, "paused");
  assert.equal((await collect(unless.series({ state: "paused" })))[0]?.key, "s");
  assert.equal((await kind.resumeSeries("s")).outcome, "resumed");
  assert.equal((await unless.preview({ every: "1d", count: 3 })).length, 3);

  const operation = await unless.cancelAll({ tag: "t", wait: true });
  assert.equal((await unless.operation(operation.id)).outcomes.cancelled, 2);
  assert.equal((await unless.eraseAll({ tenant: "north", wait: "20s" })).outcomes.erased, 1);
  assert.ok((await unless.stats()).kinds.some((stats) => stats.kind === "all"));
  assert.equal((await unless.pauseCleaning(0)).paused, false);
  assert.equal((await unless.health()).status, "ok");
  assert.match((await unless.repair()).status, /ok|repairing/);
});

test("times and numbers come back unchanged", limit, async () => {
  const payload = { big_id: 2n ** 64n + 1n, exact: new LosslessNumber("0.12345678901234567890123"), price: 59.9, isLosslessNumber: true };
  const at = "2099-01-01T00:00:00.123456Z";
  await hold.schedule("digits", payload, { at });
  const [action] = (await hold.timeline("digits")).actions;
  assert.deepEqual([action?.payload, action?.dueAt], [payload, at]);
  assert.equal((await hold.cancel("digits", { issuedAt: action?.issuedAt })).outcome, "cancelled");
});

test("bad input and a missing server are named", limit, async () => {
  await assert.rejects(hold.schedule("k", null, { after: "soon" }), { name: "ApiError", code: "invalid", field: "after" });
  await assert.rejects(hold.schedule("k", null, { at: new Date(NaN) }), /at is an invalid Date/);
  await assert.rejects(hold.pauseSeries(undefined as never), { field: "key" });
  await assert.rejects(hold.cancel("k", { signal: AbortSignal.abort() }), { name: "AbortError" });
  const gone = new Server();
  await gone.start([], { UNLESS_TOKEN: "a-token-that-is-long-enough" });
  await assert.rejects(new Unless({ url: gone.url }).stats(), { code: "unauthorized" });
  assert.ok((await new Unless({ url: gone.url, token: "a-token-that-is-long-enough" }).stats()).now);
  await gone.remove();
  await assert.rejects(new Unless({ url: gone.url, retryFor: 100 }).kind("hold").cancel("k"), UnreachableError);
});

test("a schedule whose answer is lost is repeated as it was", limit, async (t) => {
  const { url: front, bodies } = await proxy(t, url, "/v1/schedule", loseAnswer);
  assert.equal((await new Unless({ url: front }).kind("hold").schedule("lost", 1, later)).outcome, "scheduled");
  assert.deepEqual(bodies, [bodies[0], bodies[0]]);
  assert.equal((await hold.timeline("lost")).actions.length, 1);
});

test("a repeated cancel spares a newer schedule", limit, async (t) => {
  await hold.schedule("newer", "old", later);
  const front = await proxy(t, url, "/v1/cancel", async (forward, response) => {
    await forward();
    await hold.schedule("newer", "new", later);
    response.destroy();
  });
  const result = await new Unless(front).kind("hold").cancel("newer");
  assert.deepEqual([result.outcome, result.spared.length, front.bodies.length], ["cancelled", 1, 2]);
});

test("keep, and a command with no stamp, are not repeated", limit, async (t) => {
  const keep = await proxy(t, url, "/v1/schedule", loseAnswer);
  const error = await new Unless(keep)
    .kind("hold")
    .schedule("keep", 1, { ...later, mode: "keep" })
    .catch((thrown: unknown) => thrown);
  assert.ok(error instanceof UnknownOutcomeError);
  assert.equal(error.id, (await hold.timeline("keep")).actions[0]?.id);
  assert.ok(error.issuedAt);
  const batch = await proxy(t, url, "/v1/schedule/batch", loseAnswer);
  const items = [{ key: "keep", payload: 1, ...later, mode: "keep" as const }];
  await assert.rejects(new Unless(batch).kind("hold").scheduleMany(items), UnknownOutcomeError);
  const update = await proxy(t, url, "/v1/update", loseAnswer);
  await assert.rejects(new Unless(update).kind("hold").update("keep", 2), UnknownOutcomeError);
  assert.deepEqual(
    [keep, batch, update].map(({ bodies }) => bodies.length),
    [1, 1, 1],
  );
});

test("Retry-After is waited for", limit, async (t) => {
  const front = await proxy(t, url, "/v1/schedule", (_, response) => response.writeHead(429, { "retry-after": "1" }).end());
  const began = performance.now();
  assert.equal((await new Unless(front).kind("hold").schedule("busy", 1, later)).outcome, "scheduled");
  assert.ok(performance.now() - began >= 990);
});

const clocks = {
  "an hour ahead": (ms: number) => ms + 3.6e6,
  "an hour behind": (ms: number) => ms - 3.6e6,
  coarse: (ms: number) => ms - (ms % 10_000),
};
for (const [name, distort] of Object.entries(clocks)) {
  test(`commands from two clients keep their order when the local clock is ${name}`, limit, async (t) => {
    t.mock.timers.enable({ apis: ["Date"], now: distort(Date.now()) });
    const other = new Unless({ url }).kind("hold");
    for (let i = 0; i < 5; i++) {
      assert.equal((await hold.schedule(name, i, { after: "1m" })).outcome, "scheduled");
      const { outcome, spared } = await other.cancel(name);
      assert.deepEqual([outcome, spared], ["cancelled", []]);
    }
  });
}

test("a slow reading of the time does not put a schedule before an earlier cancel", limit, async (t) => {
  const front = await proxy(t, url, "/v1/time", async (forward, response) => {
    const answer = await ((await forward()) as Response).text();
    await sleep(300);
    response.end(answer);
  });
  const slow = new Unless(front).kind("hold");
  await slow.schedule("slow", 1, later);
  await hold.cancel("slow");
  assert.equal((await slow.schedule("slow", 2, later)).outcome, "scheduled");
});

test("a cancel that waits for the server counts from its call", limit, async (t) => {
  const front = await proxy(t, url, "/v1/time", (_, response) => response.writeHead(503, { "retry-after": "2" }).end());
  await hold.schedule("outage", 1, { after: "1500ms" });
  assert.equal((await new Unless(front).kind("hold").cancel("outage")).outcome, "cancelled");
});

test("calls that are not awaited are stamped in their order", limit, async () => {
  const results = await Promise.all(Array.from({ length: 20 }, (_, i) => hold.schedule("order", i, later)));
  assert.equal(new Set(results.map(({ action }) => action?.issuedAt)).size, 20);
  const waiting = (await hold.timeline("order")).actions.filter(({ state }) => state === "waiting");
  assert.deepEqual(
    waiting.map(({ payload }) => payload),
    [19],
  );
});

test("the states of an error group keep their spelling", async () => {
  // Only a Go handler can leave an action in this state, so the answer is canned.
  const group = { id: "1", kind: "hold", error: "down", count: 2, states: { compensation_failed: 2 } };
  const client = new Unless({ url, fetch: () => Promise.resolve(Response.json({ groups: [group], others: 0 })) });
  assert.deepEqual((await client.errors()).groups, [group]);
});
