import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { type BulkReport, UnknownOutcomeError, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { collect, limit, loseAnswer, proxy } from "./support.js";

async function serve(t: TestContext) {
  const server = new Server();
  t.after(() => server.remove());
  await server.start([]);
  const unless = new Unless({ url: server.url });
  for (const key of ["a1", "a2", "b1"]) await unless.kind("mail").schedule(key, null, { after: "1h" });
  const waiting = async () => (await collect(unless.actions({ state: ["waiting"] }))).map(({ key }) => key).sort();
  return { unless, waiting, url: server.url };
}

test("a bulk command reaches what its dry run counted, or the actions that it names", limit, async (t) => {
  const { unless, waiting } = await serve(t);
  const filter = { kind: "mail", keyPrefix: "a", dueFrom: new Date(0) };
  const counted = await unless.bulk("cancel", { filter, dryRun: true });
  assert.equal(counted.cancelled, 2);
  await unless.kind("mail").schedule("a3", null, { after: "1h" });
  const progress: BulkReport[] = [];
  const done = await unless.bulk("cancel", { filter, asOf: counted.asOf, onProgress: (report) => progress.push(report) });
  assert.equal(done.cancelled, 2);
  assert.equal(progress[0]?.id, done.id);
  assert.deepEqual(await waiting(), ["a3", "b1"]);
  await assert.rejects(unless.stopBulk(done.id), { code: "not_found" });

  await assert.rejects(unless.bulk("cancel", { filter: {} }), { field: "all" });
  await assert.rejects(unless.bulk("cancel", { filter: { kind: "mail", tag: undefined } }), /filter.tag is undefined/);
  const actions = await collect(unless.actions({ keyPrefix: "b" }));
  assert.equal((await unless.bulk("cancel", { actions })).cancelled, 1);
  assert.deepEqual(await waiting(), ["a3"]);
});

test("a bulk command whose answer is lost is repeated only if it is a dry run", limit, async (t) => {
  const { url } = await serve(t);
  const filter = { kind: "mail" };
  const counting = await proxy(t, url, "/v1/bulk", loseAnswer);
  assert.equal((await new Unless({ url: counting.url }).bulk("cancel", { filter, dryRun: true })).cancelled, 3);
  const acting = await proxy(t, url, "/v1/bulk", loseAnswer);
  await assert.rejects(new Unless({ url: acting.url }).bulk("cancel", { filter }), UnknownOutcomeError);
  assert.equal(acting.bodies.length, 1);
});
