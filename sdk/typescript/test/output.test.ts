import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Permanent, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { limit, proxy, reaches, work } from "./support.js";

const server = new Server();
await server.start(["kept", "bad", "refused"].flatMap((kind) => ["--pull", kind]));
after(() => server.remove());
const unless = new Unless({ url: server.url });
const now = { after: 0 };

async function outputOf(kind: string, key: string): Promise<unknown> {
  await reaches(unless, kind, key, "completed");
  return (await unless.kind(kind).timeline(key)).actions[0]?.output;
}

const nested = (depth: number): unknown => (depth === 0 ? 1 : [nested(depth - 1)]);

test("an output comes back as it was when it was set, and a return value is not stored", limit, async (t) => {
  const kind = unless.kind("kept");
  work(t, kind, (job) => {
    const output = { message_id: 2n ** 64n + 1n };
    if (job.key === "set") job.setOutput(output);
    output.message_id = 0n;
    return "private";
  });
  await kind.schedule("set", null, now);
  await kind.schedule("returned", null, now);
  assert.deepEqual(await outputOf("kept", "set"), { message_id: 2n ** 64n + 1n });
  assert.equal(await outputOf("kept", "returned"), undefined);
});

test("the limits of an output are the server's, and a bad one is never retried", limit, async (t) => {
  const kind = unless.kind("bad");
  const largest = "é".repeat(8191);
  work(t, kind, (job) => {
    if (job.key === "uncaught") job.setOutput(NaN);
    job.setOutput(job.key === "largest" ? largest : nested(64));
    for (const bad of [`${largest}x`, nested(65), new Set([1]), "\ud800"]) assert.throws(() => job.setOutput(bad), Permanent);
  });
  for (const key of ["largest", "deepest", "uncaught"]) await kind.schedule(key, null, now);
  assert.equal(await outputOf("bad", "largest"), largest);
  assert.deepEqual(await outputOf("bad", "deepest"), nested(64));
  await reaches(unless, "bad", "uncaught", "failed");
  assert.match((await kind.timeline("uncaught")).actions[0]?.lastError ?? "", /output is NaN/);
});

test("a finish that is refused for its output is sent again without it", limit, async (t) => {
  const { url, bodies } = await proxy(t, server.url, "/v1/finish", (_, response) => response.writeHead(413).end());
  const troubles: unknown[] = [];
  const onError = (error: unknown) => troubles.push(error);
  work(t, new Unless({ url }).kind("refused"), (job) => job.setOutput("id"), { onError });
  await unless.kind("refused").schedule("key", null, now);
  assert.equal(await outputOf("refused", "key"), undefined);
  assert.equal(bodies.length, 2);
  assert.match(String(troubles[0]), /413/);
});
