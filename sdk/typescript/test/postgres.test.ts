// The outbox and the inbox on a real PostgreSQL, with `unless serve` as the relay.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { type Kind, postgresSchema, type Receipt, type State, Unless } from "unless-client";
import { TestServer } from "unless-client/testing";
import { startPostgres } from "../examples/postgres.js";
import { Server } from "../examples/server.js";
import { deferred, limit, listen, reaches, work } from "./support.js";

const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url });
await pool.query(postgresSchema);
await pool.query("CREATE TABLE ledger (entry TEXT NOT NULL)");
const server = new Server();
await server.start(["--pull", "credit", "--pull", "overdue"], { UNLESS_OUTBOX_URL: postgres.url });
after(async () => {
  await server.remove();
  await pool.end();
  await postgres.remove();
});

const unless = new Unless({ url: server.url });
const hold = unless.kind("hold");
const inbox = unless.inbox(pool);
const later = { after: "1h" };

async function transact<T>(use: (tx: pg.PoolClient) => Promise<T>, end = "COMMIT"): Promise<T> {
  const tx = await pool.connect();
  try {
    await tx.query("BEGIN");
    const result = await use(tx);
    assert.equal((await tx.query(end)).command, end);
    return result;
  } finally {
    tx.release(true);
  }
}

async function count(rows: string, ...values: unknown[]): Promise<number> {
  return Number((await pool.query<{ count: string }>(`SELECT count(*) FROM ${rows}`, values)).rows[0]?.count);
}

/** Waits until the relay has sent every row, and fails if it has parked one. */
async function relayed(): Promise<void> {
  while (await count("unless_outbox WHERE namespace = 'default' AND NOT parked")) await sleep(20);
  assert.deepEqual((await pool.query("DELETE FROM unless_outbox WHERE parked RETURNING command, problem")).rows, []);
}

async function states(key: string, kind: Kind<unknown> = hold): Promise<State[]> {
  return (await kind.timeline(key)).actions.map(({ state }) => state);
}

function assertRising(stamps: string[]): void {
  assert.deepEqual(stamps, [...new Set(stamps)].sort());
}

const book = (entry: string) => (tx: pg.PoolClient) => tx.query("INSERT INTO ledger VALUES ($1)", [entry]);
const booked = (entry: string) => count("ledger WHERE entry = $1", entry);

test("a command takes effect only if its transaction commits", limit, async () => {
  const key = "Zoë's \0 key";
  const payload = { seat_no: 2n ** 70n, note: "\0\\x" };
  const receipt: Receipt = await transact((tx) => hold.schedule(key, payload, { after: 90_000.5, grace: 60, tags: ["a"], tx }));
  await transact((tx) => hold.cancel(key, { tx }), "ROLLBACK");
  await transact((tx) => hold.schedule("rolled back", null, { ...later, tx }), "ROLLBACK");
  await relayed();
  const [action] = (await hold.timeline(key)).actions;
  assert.deepEqual([action?.state, action?.id, action?.payload], ["waiting", receipt.id, payload]);
  assert.equal(action?.dueAt, receipt.dueAt?.replace(/\.?0*Z$/, "Z"));
  assert.deepEqual(await states("rolled back"), []);
});

test("each command is relayed, in the order of the calls", limit, async () => {
  const first = new Date("2047-03-01T00:00:00Z");
  const receipts = await transact(async (tx) => [
    await hold.schedule("cancelled", null, { ...later, tx }),
    await hold.cancel("cancelled", { reason: "paid", tx }),
    await hold.cancel("waiting", { tx }),
    await hold.schedule("waiting", undefined, { ...later, tx }),
    await hold.schedule("erased", null, { ...later, tx }),
    await hold.erase("erased", { tx }),
    await hold.schedule("series", null, { every: "1mo", at: "2047-03-01T01:00:00+01:00[Europe/Berlin]", tx }),
    await hold.skip("series", { at: first, tx }),
    await hold.schedule("debounced", 1, { ...later, mode: "debounce", tx }),
    await hold.schedule("debounced", 2, { ...later, mode: "debounce", tx }),
    await hold.schedule("tagged", null, { ...later, tags: ["gone"], tx }),
    await unless.cancelAll({ tag: "gone", kind: "hold", tx }),
    await hold.schedule("tagged later", null, { ...later, tags: ["gone"], tx }),
    await hold.schedule("of a tenant", null, { ...later, tenant: "left", tx }),
    await unless.eraseAll({ tenant: "left", tx }),
  ]);
  assertRising(receipts.map(({ issuedAt }) => issuedAt));
  assert.deepEqual([receipts[6]?.id, receipts[6]?.dueAt, receipts[8]?.id], [undefined, undefined, undefined]);
  await relayed();
  await reaches(unless, "hold", "tagged", "cancelled");
  const expected = { cancelled: ["cancelled"], waiting: ["waiting"], erased: [], "tagged later": ["waiting"], "of a tenant": [] };
  for (const [key, wanted] of Object.entries(expected)) assert.deepEqual(await states(key), wanted, key);
  const debounced = (await hold.timeline("debounced")).actions;
  assert.deepEqual([debounced.length, debounced[0]?.payload], [1, 2]);
  const { series, skips } = await hold.timeline("series");
  assert.deepEqual([series?.tz, skips], ["Europe/Berlin", ["2047-03-01T00:00:00Z"]]);
});

test("a row follows one whose own stamp is ahead of the clock", limit, async () => {
  const issuedAt = new Date(Date.now() + 30_000);
  const unrelated = await transact(async (tx) => {
    await hold.schedule("ahead", null, { ...later, issuedAt, tx });
    await hold.cancel("ahead", { tx });
    await hold.schedule("ahead by tag", null, { ...later, issuedAt, tags: ["ahead"], tx });
    await unless.cancelAll({ tag: "ahead", tx });
    return hold.cancel("unrelated", { tx });
  });
  await relayed();
  assert.deepEqual(await states("ahead"), ["cancelled"]);
  await reaches(unless, "hold", "ahead by tag", "cancelled");
  assert.ok(new Date(unrelated.issuedAt) < issuedAt);
});

test("an overdue action does not start if its cancel is committed too", limit, async (t) => {
  const overdue = unless.kind("overdue");
  const started: string[] = [];
  work(t, overdue, ({ key }) => started.push(key));
  const ago = (ms: number) => new Date(Date.now() - ms);
  await transact(async (tx) => {
    for (const key of ["paid", "unpaid"]) await overdue.schedule(key, null, { after: "30m", issuedAt: ago(3_600_000), tx });
    await overdue.cancel("paid", { issuedAt: ago(3_000_000), tx });
  });
  await reaches(unless, "overdue", "unpaid", "completed");
  assert.deepEqual([started, await states("paid", overdue)], [["unpaid"], ["cancelled"]]);
});

test("what is no transaction is refused, and nothing is written or sent", limit, async (t) => {
  const idle = await pool.connect();
  t.after(() => idle.release(true));
  const hiddenPool = { query: (sql: string, values?: unknown[]) => pool.query(sql, values) };
  // @ts-expect-error A pool is no transaction.
  await assert.rejects(hold.schedule("lost", null, { ...later, tx: pool }), /tx is a pool/);
  await assert.rejects(hold.schedule("lost", null, { ...later, tx: undefined }), /tx is undefined/);
  await assert.rejects(unless.cancelAll({ tag: "lost", tx: undefined }), /tx is undefined/);
  for (const tx of [idle, hiddenPool]) {
    await assert.rejects(hold.schedule("lost", null, { ...later, tx }), /in no transaction/);
    await assert.rejects(inbox.record(tx, "lost"), /in no transaction/);
  }
  const otherLibrary = { query: () => Promise.resolve([]) };
  // @ts-expect-error Its answers have another shape.
  await assert.rejects(hold.cancel("lost", { tx: otherLibrary }), /does not answer as a pg client/);
  const withTx: object = { tx: idle };
  await assert.rejects(hold.scheduleMany([{ key: "lost", payload: null, ...later }], withTx), /take a tx/);
  await assert.rejects(hold.reschedule("lost", { ...later, ...withTx }), /take a tx/);

  await idle.query("BEGIN");
  const notAwaited = assert.rejects(hold.schedule("lost", null, { ...later, tx: idle }), /in no transaction/);
  await idle.query("ROLLBACK; BEGIN");
  await notAwaited;
  await idle.query("COMMIT");
  await relayed();
  assert.deepEqual(await states("lost"), []);
  assert.equal(await inbox.once("lost", () => undefined), true);
});

test("bad input is refused, and leaves the transaction usable", limit, async () => {
  await transact(async (tx) => {
    const schedule = (options: object, key = "bad", payload: unknown = null) => hold.schedule(key, payload, { ...options, tx });
    await assert.rejects(schedule(later, ""), /key must be/);
    await assert.rejects(schedule(later, "é".repeat(257)), /key must be/);
    await assert.rejects(schedule(later, "bad", "x".repeat(256 * 1024)), /payload has 262146 bytes/);
    await assert.rejects(schedule(later, "bad", new Set()), /payload is of the type Set/);
    await assert.rejects(schedule({ ...later, mode: "keep" }), /keep depends on the time of arrival/);
    await assert.rejects(schedule({ ...later, garce: "1s" }), /"garce" is no option/);
    await assert.rejects(schedule({}), /either at or after/);
    for (const at of [new Date(NaN), "tomorrow", "2047-02-30T00:00:00Z", "2047-03-01T00:00:00", 1e12]) {
      await assert.rejects(schedule({ at }), /^\w+: at /);
    }
    for (const grace of ["60", 60n, NaN, -1, 1e30, "1 hour"]) await assert.rejects(schedule({ ...later, grace }), /^\w+: grace /);
    await assert.rejects(unless.kind("no spaces").cancel("bad", { tx }), /kind must be/);
    // @ts-expect-error A skip needs its time.
    await assert.rejects(hold.skip("bad", { tx }), /needs at/);
    // @ts-expect-error A row waits for nothing.
    await assert.rejects(unless.cancelAll({ tag: "a", wait: "1s", tx }), /"wait" is no option/);
    await assert.rejects(unless.eraseAll({ tenant: "", tx }), /tenant must be/);
    await assert.rejects(inbox.record(tx, ""), /key must be/);
    await schedule(later, "good");
  });
  await relayed();
  assert.deepEqual([await states("bad"), await states("good")], [[], ["waiting"]]);
  assert.throws(() => new Unless({ namespace: "a b" }), /namespace must be/);
});

test("rows need no server, and keep their order with a wrong local clock", limit, async (t) => {
  let asked = 0;
  const silent = await listen(t, () => asked++);
  const broken = await listen(t, (_, response) => response.destroy());
  const localTime = Date.now();
  t.mock.method(Date, "now", () => localTime - 86_400_000);
  for (const url of [silent, broken]) {
    const kind = new Unless({ url, retryFor: 600_000 }).kind("hold");
    const receipts = await transact(async (tx) => [
      await kind.schedule(url, null, { ...later, tx }),
      await kind.cancel(url, { tx }),
      await kind.schedule(url, null, { ...later, tx }),
    ]);
    assertRising([new Date(localTime - 1000).toISOString(), ...receipts.map(({ issuedAt }) => issuedAt)]);
    await relayed();
    assert.deepEqual(await states(url), ["cancelled", "waiting"]);
  }
  assert.ok(asked <= 1, "only the first row waits for a server that is silent");
});

test("rows and other commands share the server's clock, also while it is down", limit, async (t) => {
  let up = true;
  let sent = "";
  const url = await listen(t, (request, response) => {
    if (request.method === "POST") void text(request).then((body) => ((sent = body), response.end("{}")));
    else if (up) response.end(JSON.stringify({ now: "2047-03-01T00:00:00.000000Z" }));
    else response.destroy();
  });
  const kind = new Unless({ url }).kind("hold");
  await kind.cancel("a");
  const stamps = await transact(async (tx) => {
    const before = await kind.cancel("a", { tx });
    up = false;
    const [, during] = await Promise.all([kind.cancel("a"), kind.cancel("a", { tx })]);
    const direct = JSON.parse(sent) as { issued_at: string };
    return [before.issuedAt, direct.issued_at, during.issuedAt];
  }, "ROLLBACK");
  assertRising(["2047-02-28T23:59:00", ...stamps, "2047-03-01T00:01:00"]);
});

test("on fake time, a key is dated by the server's clock, which prunes it", limit, async (t) => {
  const fake = await TestServer.start({ pull: ["hold"], namespace: "fake", outboxUrl: postgres.url });
  t.after(() => fake.close());
  await fake.advance({ to: "2040-01-01T00:00:00Z" });
  await fake.client.inbox(pool).once("dated", () => undefined);
  assert.equal(await count("unless_inbox WHERE namespace = 'fake' AND done_at / 1000000 = $1", Date.UTC(2040, 0) / 1000), 1);
});

test("rows and keys are those of the client's namespace", limit, async () => {
  const other = new Unless({ url: server.url, namespace: "other" });
  await transact((tx) => other.kind("hold").cancel("a", { tx }));
  assert.equal(await count("unless_outbox WHERE namespace = 'other'"), 1);
  for (const each of [inbox, other.inbox(pool)]) assert.equal(await each.once("shared", book("shared")), true);
});

test("the tables are those of the manual, and a missing one is explained", limit, async () => {
  const manual = readFileSync(new URL("../../../../docs/sqltx.md", import.meta.url), "utf8");
  assert.ok(manual.replaceAll(" IF NOT EXISTS", "").includes(postgresSchema.replaceAll(" IF NOT EXISTS", "")));
  await transact(async (tx) => {
    await tx.query("SET search_path = ''");
    await assert.rejects(hold.cancel("a", { tx }), /unless_outbox.*UNLESS_OUTBOX_URL/);
  }, "ROLLBACK");
});

test("an effect happens once among concurrent calls, though the first fails", limit, async () => {
  let runs = 0;
  const effect = async (tx: pg.PoolClient) => {
    await book("concurrent")(tx);
    if (++runs === 1) throw new Error("the first fails");
  };
  const results = await Promise.allSettled(Array.from({ length: 20 }, () => inbox.once("concurrent", effect)));
  const firsts = results.filter((result) => result.status === "fulfilled" && result.value);
  assert.deepEqual([runs, firsts.length, await booked("concurrent")], [2, 1, 1]);
  assert.equal(await transact((tx) => inbox.record(tx, "concurrent")), false);
});

test("an effect that did not commit is no success, and leaves its key free", limit, async () => {
  const faults: [RegExp, (tx: pg.PoolClient) => unknown][] = [
    [/hid the error/, (tx) => tx.query("SELECT 1/0").catch(() => undefined)],
    [/not awaited/, (tx) => void tx.query("SELECT 1").then(() => tx.query("SELECT 1/0").catch(() => undefined))],
    [/must not run COMMIT or ROLLBACK/, (tx) => tx.query("ROLLBACK")],
    [/terminat/, (tx) => tx.query("SELECT pg_terminate_backend(pg_backend_pid())")],
  ];
  for (const [message, fault] of faults) {
    await assert.rejects(
      inbox.once("faulty", (tx) => book("faulty")(tx).then(() => fault(tx))),
      message,
    );
  }
  assert.equal(await inbox.once("faulty", book("faulty")), true);
  assert.equal(await booked("faulty"), 1);
});

test("an effect that is told to stop frees its key at once", limit, async () => {
  const stop = new AbortController();
  const [begun, resumed] = [deferred(), deferred()];
  const effect = (tx: pg.PoolClient) => book("stuck")(tx).then(() => (begun.resolve(), resumed.promise));
  const stuck = assert.rejects(inbox.once("stuck", effect, { signal: stop.signal }), /told to stop/);
  await begun.promise;
  stop.abort(new Error("told to stop"));
  assert.equal(await inbox.once("stuck", book("stuck")), true);
  resumed.resolve();
  await stuck;
  assert.equal(await booked("stuck"), 1);
});

test("a job that is delivered twice takes effect once, under Go's key", limit, async (t) => {
  const credit = unless.kind<{ entry: string }>("credit");
  const handler = inbox.handler<{ entry: string }>((tx, job) => book(job.payload.entry)(tx));
  work(t, credit, (job) => Promise.all([handler(job), handler(job)]));
  const at = new Date(Math.floor(Date.now() / 1000) * 1000);
  await credit.schedule("zoë", { entry: "job" }, { at });
  await reaches(unless, "credit", "zoë", "completed");
  assert.equal(await booked("job"), 1);
  const key = Buffer.from(`credit:zoë:${at.toISOString().replace(".000", "")}`);
  assert.equal(await count("unless_inbox WHERE namespace = 'default' AND business_key = $1", key), 1);
});

test("a webhook that is delivered twice takes effect once", limit, async (t) => {
  const secret = `whsec_${randomBytes(24).toString("base64")}`;
  const firsts: boolean[] = [];
  const url = await listen(t, (request, response) => {
    void text(request).then(async (body) => {
      const job = unless.kind<string>("hook").verifyWebhook({ secret, body, headers: request.headers });
      firsts.push(await inbox.once(job.businessKey, book(job.payload)));
      response.writeHead(firsts.length === 1 ? 500 : 204).end();
    });
  });
  const sender = new Server();
  t.after(() => sender.remove());
  const config = join(sender.dir, "unless.toml");
  writeFileSync(config, `[kinds.hook]\nwebhook = "${url}"\nsecret_env = "SECRET"\n`);
  await sender.start(["--config", config], { SECRET: secret });
  const client = new Unless({ url: sender.url });
  await client.kind("hook").schedule("a", "webhook", { after: 0 });
  await reaches(client, "hook", "a", "completed");
  assert.deepEqual([firsts, await booked("webhook")], [[true, false], 1]);
});
