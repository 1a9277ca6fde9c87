import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import type { Worker as Thread } from "node:worker_threads";
import { Agent, setGlobalDispatcher } from "undici";
import { type Stopped, Unless, WorkerError } from "unless-client";
import { Server } from "../examples/server.js";
import { program } from "./program.js";
import { block, deferred, limit, reaches, work } from "./support.js";

const kinds = ["computes", "claimed", "unstarted", "pool", "dies", "stuck", "stuck-stop", "own-fetch"];
const server = new Server();
await server.start(["--lease", "2s", ...kinds.flatMap((kind) => ["--pull", kind])]);
after(() => server.remove());
const client = { url: server.url };
const unless = new Unless(client);
const now = { after: 0 };

async function attempts(kind: string, key: string): Promise<number | undefined> {
  await reaches(unless, kind, key, "completed");
  return (await unless.kind(kind).timeline(key)).actions[0]?.attempt;
}

test("a handler that computes for longer than the lease runs once, and so does a job that is claimed meanwhile", limit, async (t) => {
  const ran: string[] = [];
  const [started, release] = [deferred(), deferred()];
  work(t, unless.kind("computes"), async ({ key }) => {
    ran.push(key);
    started.resolve();
    await release.promise;
    block(3500);
  });
  work(t, unless.kind("claimed"), ({ key }) => ran.push(key));
  await unless.kind("claimed").schedule("ready", null, now);
  await reaches(unless, "claimed", "ready", "completed");
  await unless.kind("computes").schedule("long", null, now);
  await started.promise;
  await unless.kind("claimed").schedule("meanwhile", null, { after: 300 });
  release.resolve();
  assert.deepEqual([await attempts("computes", "long"), await attempts("claimed", "meanwhile")], [1, 1]);
  assert.deepEqual(ran, ["ready", "long", "meanwhile"]);
});

test("a job that a blocked loop cannot start goes to another worker, with no attempt used", limit, async (t) => {
  const kind = unless.kind("unstarted");
  await kind.schedule("first", null, now);
  const handler = `async () => { await new Promise((go) => setTimeout(go, 200)); console.error("blocking"); block(Infinity); }`;
  await program(t, { client, kind: "unstarted", handler }).logs(/blocking/);
  await kind.schedule("second", null, now);
  await reaches(unless, "unstarted", "second", "started");
  work(t, kind, () => undefined);
  assert.equal(await attempts("unstarted", "second"), 1);
});

test("heartbeats do not wait for the connections of other calls", limit, async (t) => {
  const usual = new Agent();
  t.after(() => setGlobalDispatcher(usual));
  const kind = unless.kind("pool");
  await kind.schedule("k", null, now);
  setGlobalDispatcher(new Agent({ connections: 1 }));
  const ended = deferred<boolean>();
  work(t, kind, async ({ signal }) => {
    await kind.waitFor("k", { timeout: 3000 });
    ended.resolve(signal.aborted);
  });
  assert.equal(await ended.promise, false);
  setGlobalDispatcher(usual);
  assert.equal(await attempts("pool", "k"), 1);
});

test("a worker whose thread dies stops its handlers, hands their jobs back and rejects", limit, async (t) => {
  const kind = unless.kind("dies");
  await kind.schedule("k", null, now);
  const spawned = once(process, "worker") as Promise<[Thread]>;
  const [errors, log]: [unknown[], string[]] = [[], []];
  const worker = kind.worker(
    async ({ signal }) => {
      void (await spawned)[0].terminate();
      await once(signal, "abort");
      throw signal.reason as Stopped;
    },
    { onError: (error) => errors.push(error), log: (text) => log.push(text) },
  );
  await assert.rejects(worker.run(), WorkerError);
  assert.ok(errors[0] instanceof WorkerError);
  assert.match(log.join(), /thread for heartbeats has died/);
  work(t, kind, () => undefined);
  assert.equal(await attempts("dies", "k"), 1);
});

test("an event loop that is blocked for good is reported, and lets its jobs go", limit, async (t) => {
  await unless.kind("stuck").schedule("k", null, now);
  const stuck = program(t, { client, kind: "stuck", handler: "() => block(Infinity)", options: { maxBlocked: 1000 } });
  await stuck.logs(/blocked for 0.5 s; jobs held: 1.*blocked for 1 s, which is maxBlocked; jobs given up: 1/s);
  await reaches(unless, "stuck", "k", "retrying");
});

test("a forced cancel ends a job whose handler blocks the loop for good", limit, async (t) => {
  const kind = unless.kind("stuck-stop");
  await kind.schedule("k", null, now);
  const handler = `() => { console.error("blocking"); block(Infinity); }`;
  const stuck = program(t, { client, kind: "stuck-stop", handler, options: { abandonAfter: 100 } });
  await stuck.logs(/blocking/);
  await kind.cancel("k", { force: true });
  await stuck.logs(/cannot be stopped, and is given up/);
  await reaches(unless, "stuck-stop", "k", "aborted");
});

test("a client's own fetch gets every request of its worker, which says what that costs", limit, async (t) => {
  const beat = deferred();
  const own: typeof fetch = (url, init) => {
    if ((url as URL).pathname === "/v1/heartbeat") beat.resolve();
    return fetch(url, init);
  };
  const errors: unknown[] = [];
  work(t, new Unless({ ...client, fetch: own }).kind("own-fetch"), () => beat.promise, { onError: (error) => errors.push(error) });
  await unless.kind("own-fetch").schedule("k", null, now);
  assert.equal(await attempts("own-fetch", "k"), 1);
  assert.match(errors.join(), /heartbeats share the event loop/);
});
