// What the client itself does for pauses, sequences, digests and windows. The shared scenarios have the rest.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, beforeEach, test } from "node:test";
import pg from "pg";
import { type Job, type ScheduleOptions, Unless, type WebhookRequest } from "unless-client";
import { TestServer } from "unless-client/testing";
import { startPostgres } from "../examples/postgres.js";
import { binary } from "../examples/server.js";
import { limit, listen, loseAnswer, proxy } from "./support.js";

interface Mail {
  order_no: bigint;
}

binary();
const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url });
const server = await TestServer.start({ pull: ["mail"], outboxUrl: postgres.url });
beforeEach(() => server.reset());
after(async () => {
  await server.close();
  await pool.end();
  await postgres.remove();
});

const mails = server.client.kind<Mail>("mail");
const mail = (n: number): Mail => ({ order_no: 2n ** 70n + BigInt(n) });
const hour = 3_600_000;

async function transact<T>(use: (tx: pg.PoolClient) => Promise<T>): Promise<T> {
  const tx = await pool.connect();
  try {
    await tx.query("BEGIN");
    const result = await use(tx);
    assert.equal((await tx.query("COMMIT")).command, "COMMIT");
    return result;
  } finally {
    tx.release(true);
  }
}

function handled(): Job<Mail>[] {
  const jobs: Job<Mail>[] = [];
  server.work(mails.worker((job) => jobs.push(job)));
  return jobs;
}

test("steps take milliseconds, dates and exact payloads, with a transaction and without", limit, async () => {
  const jobs = handled();
  const sequence = [{ after: hour }, { at: new Date("2030-01-01T15:00:00Z"), payload: mail(2) }];
  await mails.schedule("direct", mail(1), { sequence });
  const receipt = await transact((tx) => mails.schedule("row", mail(1), { sequence, tx }));
  assert.equal(Date.parse(receipt.dueAt ?? ""), Date.parse("2030-01-01T13:00:00Z"));
  await server.advance("1d");
  for (const key of ["direct", "row"]) {
    const ran = jobs.filter((job) => job.key === key).map((job) => [job.step, new Date(job.dueAt).getUTCHours(), job.payload]);
    assert.deepEqual(ran.flat(), [1, 13, mail(1), 2, 15, mail(2)]);
  }
  // @ts-expect-error A step's payload has the kind's type.
  await assert.rejects(mails.schedule("bad", mail(1), { sequence: [{ after: 1, payload: new Set() }] }), /sequence\[0\].payload/);
});

test("a digest worker always gets a list", limit, async () => {
  const lists: Mail[][] = [];
  server.work(mails.digestWorker((job) => lists.push(job.payload)));
  const digest = { mode: "digest", after: "10m", maxItems: 5 } as const;
  await mails.schedule("ada", mail(1), { ...digest, item: "one" });
  const receipt = await transact(async (tx) => {
    await mails.schedule("ada", mail(2), { ...digest, item: "two", tx });
    await mails.cancel("ada", { item: "two", tx });
    return mails.schedule("ada", mail(3), { ...digest, item: "three", tx });
  });
  await mails.schedule("bo", mail(4), { after: "20m" });
  await server.advance("1h");
  assert.deepEqual([lists, receipt.id], [[[mail(1), mail(3)], [mail(4)]], undefined]);
});

test("rows pause and resume a countdown, and carry a window, a priority and an rrule", limit, async () => {
  const jobs = handled();
  const rrule = "DTSTART;TZID=Asia/Tokyo:20300103T090000\nRRULE:FREQ=DAILY";
  const series = await transact(async (tx) => {
    await mails.schedule("held", mail(1), { after: "10m", tx });
    await mails.pauseCountdown("held", hour, { tx });
    await mails.schedule("quiet", mail(2), { after: 0, window: "18:00-20:00", tz: "UTC", priority: "low", tx });
    return mails.schedule("daily", mail(3), { rrule, count: 1, at: "2030-01-02T00:00:00+01:00[Europe/Berlin]", tx });
  });
  assert.deepEqual([series.id, series.dueAt], [undefined, undefined]);
  await server.advance("30m");
  await transact((tx) => mails.resumeCountdown("held", { tx }));
  await server.advance("5d");
  const ran = jobs.map(
    ({ key, dueAt, priority = "normal" }) =>
      `${key} ${priority} ${Math.round((Date.parse(dueAt) - Date.parse("2030-01-01T12:00:00Z")) / 60_000)}`,
  );
  assert.deepEqual(ran, ["held normal 40", "quiet low 360", "daily normal 2160"]);
});

test("a row's plain mistakes are refused, and leave the transaction usable", limit, async () => {
  const step = { after: "1h" };
  const large = "x".repeat(200_000);
  const mistakes: [object, RegExp][] = [
    [{ sequence: [] }, /1 to 64 steps/],
    [{ sequence: [null] }, /1 to 64 steps/],
    [{ sequence: [step, step] }, /step 2 is no later than step 1/],
    [{ sequence: [{}] }, /step 1 needs either at or after/],
    [{ sequence: [{ after: "soon" }] }, /after of step 1 must be/],
    [{ sequence: [{ ...step, grace: "1s" }] }, /"grace" is no option of step 1/],
    [
      {
        sequence: [
          { ...step, payload: large },
          { after: "2h", payload: large },
        ],
      },
      /payloads have 400004 bytes/,
    ],
    [{ sequence: [step], ...step }, /takes no at or after/],
    [{ sequence: [step], mode: "add" }, /mode cannot be add/],
    [{ ...step, mode: "digest" }, /needs an item/],
    [{ ...step, mode: "add", item: "a" }, /are for the mode digest/],
    [{ ...step, mode: "digest", item: "a", maxItems: 257 }, /from 1 to 256/],
    [{ ...step, priority: "urgent" }, /high, normal, low/],
    [{ ...step, count: 2 }, /count is for a series/],
    [{ every: "1h", window: "08:00-20:00" }, /takes no window/],
    [{ every: "1h", rrule: "RRULE:FREQ=DAILY" }, /only one of/],
  ];
  await transact(async (tx) => {
    for (const [options, message] of mistakes) {
      await assert.rejects(mails.schedule("bad", mail(1), { ...(options as Omit<ScheduleOptions, "mode">), tx }), message);
    }
    await assert.rejects(mails.cancel("bad", { item: "a", seal: true, tx }), /takes no id and no seal/);
    await assert.rejects(mails.pauseCountdown("bad", 0, { tx }), /for must be more than zero/);
    assert.equal((await tx.query("SELECT 1 FROM unless_outbox")).rowCount, 0);
  });
});

test("a pause that lacks its key or its duration reaches neither the kind nor a series", limit, async () => {
  const missing = undefined as unknown as string;
  await mails.schedule("series", mail(1), { every: "1h" });
  await assert.rejects(mails.pauseCountdown("series", missing), /the longest time to pause for/);
  await assert.rejects(mails.pauseCountdown(missing, "1h"), { field: "key" });
  await assert.rejects(mails.resumeCountdown(missing), { field: "key" });
  const { paused, series } = await mails.timeline("series");
  assert.deepEqual([paused, series?.state], [false, "active"]);
});

test("a sequence and a pause whose answers are lost take effect once", limit, async (t) => {
  const through = async (path: string) => new Unless(await proxy(t, server.url, path, loseAnswer)).kind("mail");
  const scheduled = await (await through("/v1/schedule")).schedule("a", null, { sequence: [{ after: "1h" }, { after: "2h" }] });
  assert.deepEqual([scheduled.outcome, scheduled.actions?.length], ["scheduled", 2]);
  const paused = await (await through("/v1/pause")).pauseCountdown("a", "1h");
  assert.deepEqual(
    paused.actions?.map(({ dueAt }) => dueAt),
    ["2030-01-01T14:00:00Z", "2030-01-01T15:00:00Z"],
  );
});

test("the webhook of a step that a window and a pause have moved is verified", limit, async (t) => {
  const secret = randomBytes(32).toString("base64");
  const requests: WebhookRequest[] = [];
  const receiver = await listen(t, (request, response) => {
    void buffer(request).then((body) => {
      requests.push({ secret, body, headers: request.headers });
      response.end();
    });
  });
  const dir = mkdtempSync(join(tmpdir(), "unless-"));
  t.after(() => rmSync(dir, { recursive: true }));
  const config = join(dir, "unless.toml");
  writeFileSync(config, `[kinds.page]\nwebhook = "${receiver}"\nsecret_env = "SECRET"\n`);
  const sender = await TestServer.start({ config, env: { SECRET: secret } });
  t.after(() => sender.close());

  const pages = sender.client.kind("page");
  await pages.schedule("quiet", null, { sequence: [{ after: "1h" }], window: "18:00-20:00", tz: "UTC" });
  await pages.schedule("held", null, { after: "1h" });
  await pages.pauseCountdown("held", "1h");
  await sender.advance("1d");
  const jobs = requests.map((request) => pages.verifyWebhook(request));
  assert.deepEqual(
    jobs.map(({ key, dueAt, unsigned }) => [key, dueAt, unsigned.step]),
    [
      ["held", "2030-01-01T13:00:00Z", undefined],
      ["quiet", "2030-01-01T13:00:00Z", 1],
    ],
  );
});
