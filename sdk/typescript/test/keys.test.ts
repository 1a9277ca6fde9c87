import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Permanent, Unless } from "unless-client";
import { version } from "uuid";
import { Server } from "../examples/server.js";
import { collect, limit, reaches, work } from "./support.js";

const server = new Server();
await server.start(["--pull", "prices"]);
after(() => server.remove());
const unless = new Unless({ url: server.url });
const hold = unless.kind("hold");

test("another tenant is refused", limit, async () => {
  await hold.schedule("owned", null, { every: "1d", tenant: "a" });
  const refusal = { status: 400, field: "tenant" };
  for (const command of ["retry", "compensate", "pauseSeries", "resumeSeries"] as const) {
    await assert.rejects(hold[command]("owned", { tenant: "b" }), refusal);
  }
  await assert.rejects(hold.cancel("owned", { tenant: "b" }), refusal);
  await assert.rejects(hold.erase("owned", { tenant: "b" }), refusal);
  await assert.rejects(hold.skip("owned", { tenant: "b" }), refusal);
  await assert.rejects(hold.reschedule("owned", { after: "1h", tenant: "b" }), refusal);
  await assert.rejects(hold.update("owned", 1, { tenant: "b" }), refusal);
  assert.ok((await hold.cancel("owned", { tenant: "a" })).seriesEnded);
});

test("a replace and an erase say what they leave", limit, async () => {
  const { action: overdue } = await hold.schedule("k", null, { after: 0, tags: ["t"] });
  const { action: next, spared } = await hold.schedule("k", null, { after: "1h" });
  assert.ok(overdue && next);
  assert.equal(spared[0]?.id, overdue.id);
  assert.equal((await hold.lookup(["unknown", "k"]))[1]?.actions.length, 2);
  const [preview] = await collect(unless.previewErase({ tag: "t" }));
  assert.deepEqual([preview?.erased[0]?.id, preview?.spared[0]?.id], [overdue.id, next.id]);
  assert.equal((await unless.eraseAll({ tag: "t", wait: true })).outcomes.spared, 1);
  assert.equal((await hold.erase("k", { issuedAt: overdue.issuedAt })).spared[0]?.id, next.id);
  assert.deepEqual((await hold.erase("k")).spared, []);
});

test("a superseded action needs force", limit, async (t) => {
  const prices = unless.kind<number>("prices");
  work(t, prices, ({ payload }) => (payload === 100 ? Promise.reject(new Permanent("refused")) : Promise.resolve()));
  await prices.schedule("k", 100, { after: 0 });
  await reaches(unless, "prices", "k", "failed");
  await prices.schedule("k", 80, { after: 0 });
  await reaches(unless, "prices", "k", "completed");
  assert.equal((await prices.retry("k")).outcome, "superseded");
  assert.equal((await prices.retry("k", { force: true })).outcome, "retried");
});

test("only the caller's own id outlasts the retention", limit, async (t) => {
  const forgetful = new Server();
  await forgetful.start(["--retention", "1s"]);
  t.after(() => forgetful.remove());
  const renew = new Unless({ url: forgetful.url }).kind("renew");
  const own = { after: "365d", id: "order-1" };
  await renew.schedule("own", null, own);
  const { action: made } = await renew.schedule("made", null, { after: "365d" });
  assert.ok(made);
  assert.equal(version(made.id), 7);
  await renew.cancel("own");
  await renew.cancel("made");
  // No event tells of the retention.
  while ((await renew.lookup(["own", "made"], { signal: t.signal })).some(({ actions }) => actions.length > 0)) await sleep(100);
  const repeat = await renew.schedule("own", null, own);
  assert.deepEqual([repeat.outcome, repeat.action], ["cancelled", null]);
  assert.equal((await renew.schedule("made", null, { after: "365d", id: made.id })).outcome, "scheduled");
});
