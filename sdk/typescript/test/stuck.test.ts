import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Abandoned, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { program } from "./program.js";
import { deferred, limit, reaches, work } from "./support.js";

const server = new Server();
const config = join(server.dir, "unless.toml");
const timed = ["timeout", "bound", "late"].map((kind) => `[kinds.${kind}]\npull = true\ntimeout = "200ms"\nmax_attempts = 1\n`);
writeFileSync(config, timed.join(""));
await server.start(["--config", config, ...["full", "shutdown"].flatMap((kind) => ["--pull", kind])]);
after(() => server.remove());
const client = { url: server.url };
const unless = new Unless(client);
const now = { after: 0 };
const never = () => new Promise(() => undefined);

/** Code that shortens one of the worker's fixed waits. */
const shorten = (ms: number) => `
  const { default: timers } = await import("node:timers");
  const real = timers.setTimeout;
  timers.setTimeout = (callback, ms) => real(callback, ms === ${ms} ? 200 : ms);`;

test("handlers that outlast their timeout are given up, and their slots are used again", limit, async (t) => {
  const kind = unless.kind("timeout");
  const [reported, log]: [unknown[], string[]] = [[], []];
  work(t, kind, ({ key }) => (key === "next" ? undefined : never()), {
    concurrency: 2,
    abandonAfter: 100,
    onError: (error, job) => reported.push([error instanceof Abandoned, job?.key]),
    log: (text) => log.push(text),
  });
  for (const key of ["a", "b"]) await kind.schedule(key, null, now);
  for (const key of ["a", "b"]) await reaches(unless, "timeout", key, "failed");
  await kind.schedule("next", null, now);
  await reaches(unless, "timeout", "next", "completed");
  assert.deepEqual(reported.sort(), [
    [true, "a"],
    [true, "b"],
  ]);
  assert.match(log.join(), /the handler of "a" has not ended .* after its stop \(stop\), and is given up/);
  assert.match((await kind.timeline("a")).actions[0]?.lastError ?? "", /given up/);
});

test("before any timeout, a full worker says so, and a forced cancel frees its slot", limit, async (t) => {
  const kind = unless.kind("full");
  await kind.schedule("stuck", null, now);
  const handler = `({ key }) => key === "stuck" && new Promise(() => {})`;
  const worker = program(t, { client, kind: "full", handler, options: { concurrency: 1, abandonAfter: 100 }, before: shorten(60_000) });
  await worker.logs(/every slot has been taken for 60 s, the oldest by "stuck"/);
  await kind.schedule("next", null, now);
  await kind.cancel("stuck", { force: true });
  await reaches(unless, "full", "stuck", "aborted");
  await reaches(unless, "full", "next", "completed");
  assert.equal(await worker.stop(), 0);
});

test("past the bound, a program that ignores the result of run exits with an error", limit, async (t) => {
  for (const key of ["a", "b"]) await unless.kind("bound").schedule(key, null, now);
  const handler = "() => new Promise(() => setInterval(() => {}, 1000))";
  const worker = program(t, { client, kind: "bound", handler, options: { abandonAfter: 50, maxAbandoned: 1 } });
  assert.equal(await worker.exit, 1);
  assert.match(worker.log(), /WorkerError: more than 1 handlers were given up/);
});

test("a handler that ends at last no longer counts towards the bound", limit, async (t) => {
  const kind = unless.kind("late");
  let release = deferred();
  const stop = work(t, kind, () => release.promise, { abandonAfter: 50, maxAbandoned: 1 });
  for (const key of ["a", "b"]) {
    await kind.schedule(key, null, now);
    await reaches(unless, "late", key, "failed");
    release.resolve();
    release = deferred();
  }
  await stop();
});

test("a handler that outlasts a shutdown is given up, with no attempt used, and the process can end", limit, async (t) => {
  const kind = unless.kind("shutdown");
  await kind.schedule("k", null, now);
  const handler = `() => new Promise(() => console.error("started"))`;
  const worker = program(t, { client, kind: "shutdown", handler, options: { shutdownTimeout: 0 }, before: shorten(5000) });
  await worker.logs(/started/);
  assert.equal(await worker.stop(), 0);
  assert.match(worker.log(), /after its stop \(shutdown\), and is given up/);
  const again = deferred<number>();
  work(t, kind, (job) => again.resolve(job.attempt));
  assert.equal(await again.promise, 1);
});
