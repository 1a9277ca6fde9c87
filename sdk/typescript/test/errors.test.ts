import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after, test } from "node:test";
import { runInNewContext } from "node:vm";
import * as imported from "unless-client";
import { Job, Permanent, Snooze, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { program } from "./program.js";
import { deferred, limit, reaches, work } from "./support.js";

const required = createRequire(import.meta.url)("unless-client") as typeof imported;
const server = new Server();
await server.start(["verdicts", "logged", "hooked", "odd"].flatMap((kind) => ["--pull", kind]));
after(() => server.remove());
const unless = new Unless({ url: server.url });
const now = { after: 0 };

test("each copy of the package has the same names, and knows the other's errors", async () => {
  assert.notEqual(required.Permanent, Permanent);
  assert.deepEqual(Object.keys(required).sort(), Object.keys(imported).sort());
  const refused = await new required.Unless({ url: server.url })
    .kind("k")
    .cancel("")
    .catch((error: unknown) => error);
  assert.ok(refused instanceof imported.ApiError && refused instanceof imported.UnlessError);
  assert.ok(!(refused instanceof imported.UnreachableError));
  class Own extends Permanent {}
  assert.deepEqual(
    [new Own() instanceof required.Permanent, new Own() instanceof Own, new Permanent() instanceof Own],
    [true, true, false],
  );
});

test("a Permanent or a Snooze is obeyed from another copy, a cause or a group with no other error", limit, async (t) => {
  const circle = new Error("circle");
  circle.cause = new AggregateError([circle, circle]);
  const foreign = runInNewContext("(cause) => new AggregateError([new Error('outer', { cause })])") as (cause: Error) => Error;
  const cases: Record<string, [Error, string]> = {
    copy: [new required.Permanent("no"), "failed"],
    "copy's snooze": [new required.Snooze("1h", { cause: "hour" }), "hour"],
    cause: [new Error("outer", { cause: new Permanent("no") }), "failed"],
    outermost: [new Permanent("no", { cause: new Snooze("1h") }), "failed"],
    realm: [foreign(new Permanent("no")), "failed"],
    group: [new AggregateError([new Permanent("a"), new AggregateError([new Permanent("b")])]), "failed"],
    snoozes: [new AggregateError([new Permanent("a"), new Snooze(120_000), new Snooze("1h", { cause: "longest" })]), "longest"],
    mixed: [new AggregateError([new Permanent("a"), new Error("down")]), "retried"],
    empty: [new AggregateError([]), "retried"],
    circle: [circle, "retried"],
  };
  const kind = unless.kind("verdicts");
  work(t, kind, ({ key, attempt }) => {
    if (attempt === 1) throw cases[key]?.[0] ?? new Error(key);
  });
  await kind.scheduleMany(Object.keys(cases).map((key) => ({ key, payload: null, ...now })));
  for (const [key, [, expected]] of Object.entries(cases)) {
    for await (const { state } of unless.events({ kind: "verdicts", key, cursor: "start" })) {
      if (state === "failed" || state === "retrying") break;
    }
    const [action] = (await kind.timeline(key)).actions;
    assert.equal(action?.state === "failed" ? "failed" : (action?.snoozeCause ?? "retried"), expected, key);
  }
});

test("a handler's error is logged with its stack and cause, but not its other fields", limit, async (t) => {
  await unless.kind("logged").schedule("k", null, now);
  const handler = `function charge() {
    const cause = Object.assign(new Error("card \\x1b[2J declined"), { headers: "s3cret" });
    throw new Error("no charge", { cause });
  }`;
  const worker = program(t, { client: { url: server.url }, kind: "logged", handler });
  await worker.logs(/"k" failed in attempt 1: Error: no charge\n +at .*charge.*caused by: Error: card .*declined\n +at /s);
  assert.ok(!worker.log().includes("s3cret") && !worker.log().includes("\x1b"));
});

test("onError gets the error as it was thrown, with its job", limit, async (t) => {
  const thrown = new Error("outer", { cause: new Error("inner") });
  const [heard, log] = [deferred<unknown[]>(), deferred<string>()];
  const kind = unless.kind("hooked");
  work(t, kind, () => Promise.reject(thrown), { onError: (error, job) => heard.resolve([error, job?.key]), log: log.resolve });
  await kind.schedule("k", null, now);
  const [error, key] = await heard.promise;
  assert.equal(error, thrown);
  assert.equal(key, "k");
  assert.match(await log.promise, /caused by: Error: inner/);
});

test("odd thrown values, and hooks that fail, do no harm", limit, async (t) => {
  const fail = () => {
    throw new Error("broken");
  };
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const values: unknown[] = [undefined, null, "", 7n, Symbol("s"), Object.create(null), revoked.proxy];
  values.push(Object.defineProperty(new Error(), "message", { get: fail }), Object.assign(new Error(), { message: 5, stack: 6 }));
  const kind = unless.kind<number>("odd");
  let calls = 0;
  const onError = () => (calls++ % 2 ? fail() : Promise.reject(new Error("broken")));
  const handler = ({ payload }: Job<number>) => {
    throw values[payload];
  };
  const stop = work(t, kind, handler, { onError, log: fail });
  await kind.scheduleMany(values.map((_, i) => ({ key: String(i), payload: i, ...now })));
  for (const i of values.keys()) await reaches(unless, "odd", String(i), "retrying");
  await stop();
  assert.ok(calls >= values.length);
});

test("a job for a unit test keeps its output, and refuses what a real one would", () => {
  const job = Job.forTest({ seat: "12A" }, { key: "res-1", attempt: 2 });
  job.setOutput({ freed: job.payload.seat });
  assert.deepEqual([job.key, job.attempt, job.signal.aborted, job.output], ["res-1", 2, false, { freed: "12A" }]);
  assert.match(job.businessKey, /^test:res-1:/);
  assert.throws(() => job.setOutput(new Map()), Permanent);
});
