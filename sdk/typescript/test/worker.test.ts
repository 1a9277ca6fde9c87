import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, Permanent, Snooze, Stopped, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { deferred, limit, loseAnswer, proxy, reaches, work } from "./support.js";

const kinds = ["endings", "slots", "forced", "killed", "finish", "done", "shutdown", "race", "restart"];
const flags = ["--lease", "2s", ...kinds.flatMap((kind) => ["--pull", kind])];
const server = new Server();
await server.start(flags);
after(() => server.remove());
const unless = new Unless({ url: server.url });
const now = { after: 0 };

/** A handler that runs until it is aborted. */
function blocking() {
  const started = deferred();
  const aborted = deferred<string>();
  const handler = async ({ signal }: Job<unknown>) => {
    started.resolve();
    await once(signal, "abort");
    aborted.resolve((signal.reason as Stopped).why);
    signal.throwIfAborted();
  };
  return { handler, started: started.promise, aborted: aborted.promise };
}

test("what a handler throws decides how its attempt ends", limit, async (t) => {
  const kind = unless.kind<bigint>("endings");
  const errors = {
    permanent: new Permanent("no \ud800"),
    snooze: new Snooze("1h", { cause: "later" }),
    error: new Error("down"),
    bad: new Snooze("soon"),
  };
  const payloads = new Set<bigint>();
  work(t, kind, ({ key, payload }) => {
    payloads.add(payload);
    throw errors[key as keyof typeof errors];
  });
  for (const key of Object.keys(errors)) await kind.schedule(key, 2n ** 63n, now);
  const ended = async (key: string, state: "failed" | "retrying") => {
    await reaches(unless, "endings", key, state);
    return (await kind.timeline(key)).actions[0];
  };
  assert.match((await ended("permanent", "failed"))?.lastError ?? "", /no/);
  const snoozed = await ended("snooze", "retrying");
  assert.ok(snoozed?.snoozedSince);
  assert.equal(snoozed.snoozeCause, "later");
  assert.equal((await ended("error", "retrying"))?.lastError, "down");
  assert.match((await ended("bad", "retrying"))?.lastError ?? "", /snooze was refused/);
  assert.deepEqual([...payloads], [2n ** 63n]);
});

test("a worker claims only for free slots, and keeps jobs beyond one lease", limit, async (t) => {
  const kind = unless.kind("slots");
  const keys = ["a", "b", "c"];
  await kind.scheduleMany(keys.map((key) => ({ key, payload: null, ...now })));
  const [full, release] = [deferred(), deferred()];
  const jobs: Job<unknown>[] = [];
  work(t, kind, (job) => (jobs.push(job) === 2 && full.resolve(), release.promise), { concurrency: 2 });
  await full.promise;
  await sleep(3000);
  const timelines = await Promise.all(keys.map((key) => kind.timeline(key)));
  release.resolve();
  assert.deepEqual(timelines.map(({ actions }) => actions[0]?.state).sort(), ["started", "started", "waiting"]);
  for (const key of keys) await reaches(unless, "slots", key, "completed");
  assert.deepEqual(
    jobs.map(({ signal }) => signal.aborted),
    [false, false, false],
  );
});

test("a job that has ended is not aborted while its result is on the way", limit, async (t) => {
  const front = await proxy(t, server.url, "/v1/finish", async (forward, response) => {
    const answer = await ((await forward()) as Response).text();
    await sleep(1500); // Longer than a heartbeat, which finds the finished job lost.
    response.end(answer);
  });
  const handled = deferred<AbortSignal>();
  const stop = work(t, new Unless(front).kind("done"), ({ signal }) => (handled.resolve(signal), Promise.resolve()));
  await unless.kind("done").schedule("k", null, now);
  const signal = await handled.promise;
  await stop();
  assert.equal(signal.aborted, false);
});

test("a forced cancel aborts the handler", limit, async (t) => {
  const kind = unless.kind("forced");
  const { handler, started, aborted } = blocking();
  work(t, kind, handler);
  await kind.schedule("k", null, now);
  await started;
  assert.equal((await kind.cancel("k", { force: true })).outcome, "stopping");
  assert.equal(await aborted, "stop");
  await reaches(unless, "forced", "k", "aborted");
});

test("a killed worker's job goes to another", limit, async (t) => {
  const kind = unless.kind("killed");
  const { action } = await kind.schedule("k", null, now);
  const doomed = fork(new URL("doomed-worker.js", import.meta.url), [server.url]);
  t.after(() => doomed.kill("SIGKILL"));
  await once(doomed, "message");
  doomed.kill("SIGKILL");
  const seen: unknown[] = [];
  work(t, kind, (job) => seen.push([job.businessKey, job.attempt]));
  await reaches(unless, "killed", "k", "completed");
  assert.deepEqual(seen, [[action?.businessKey, 2]]);
});

test("a finish is repeated until it is answered", limit, async (t) => {
  const front = await proxy(t, server.url, "/v1/finish", loseAnswer);
  const errors: unknown[] = [];
  const stop = work(t, new Unless(front).kind("finish"), () => undefined, { onError: (error) => errors.push(error) });
  await unless.kind("finish").schedule("k", null, now);
  await reaches(unless, "finish", "k", "completed");
  await stop();
  assert.deepEqual([front.bodies.length, errors.length], [2, 1]);
});

test("a shutdown lets quick jobs end, and hands slow ones back with no attempt used", limit, async (t) => {
  const kind = unless.kind("shutdown");
  const slow = blocking();
  const [started, release] = [deferred(), deferred()];
  const stop = work(t, kind, (job) => (job.key === "slow" ? slow.handler(job) : (started.resolve(), release.promise)), {
    shutdownTimeout: 200,
  });
  for (const key of ["slow", "quick"]) await kind.schedule(key, null, now);
  await Promise.all([slow.started, started.promise]);
  const stopped = stop();
  release.resolve();
  await stopped;
  assert.equal(await slow.aborted, "shutdown");
  assert.equal((await kind.timeline("quick")).actions[0]?.state, "completed");
  const again = deferred<number>();
  work(t, kind, (job) => again.resolve(job.attempt));
  assert.equal(await again.promise, 1);
});

test("in a race with the fire time, a handler runs if and only if the cancel is too late", limit, async (t) => {
  const kind = unless.kind("race");
  const ran = new Set<string>();
  const stop = work(t, kind, ({ key }) => ran.add(key));
  const late = new Set<string>();
  const race = async (key: string, delay: number) => {
    await kind.schedule(key, null, { after: delay });
    const { outcome } = await kind.cancel(key);
    if (outcome === "cancelled") return;
    assert.equal(outcome, "too_late");
    late.add(key);
  };
  await Promise.all(
    [0, 1, 2, 3].map(async (lane) => {
      for (let i = 0; i < 10; i++) await race(`${lane}-${i}`, 3 ** i - 1);
    }),
  );
  for (const key of late) await reaches(unless, "race", key, "completed");
  await stop();
  assert.deepEqual(ran, late);
  assert.ok(late.size > 0 && late.size < 40);
});

test("a worker whose claims are refused says why", limit, async () => {
  await assert.rejects(
    unless
      .kind("other")
      .worker(() => undefined)
      .run(),
    /--pull other/,
  );
  assert.throws(() => unless.kind("other").worker(() => undefined, { concurrency: 0 }), RangeError);
});

test("a worker, a schedule and a stream outlive a killed server", limit, async (t) => {
  const kind = unless.kind("restart");
  const first = blocking();
  work(t, kind, (job) => (job.key === "before" && job.attempt === 1 ? first.handler(job) : undefined));
  await kind.schedule("before", null, now);
  await first.started;
  const events = unless.events({ kind: "restart", cursor: "start" });
  const seen = [(await events.next()).value];
  await server.kill();
  const during = kind.schedule("during", null, now);
  assert.equal(await first.aborted, "lease");
  await server.start(flags);
  assert.equal((await during).outcome, "scheduled");
  const count = (type: string) => seen.filter((event) => event?.type === type).length;
  for await (const event of events) if (seen.push(event) && count("TaskCompleted") === 2) break;
  assert.equal(count("TaskScheduled"), 2);
});
