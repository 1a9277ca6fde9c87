import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, beforeEach, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { Unless } from "unless-client";
import { HandlerError, TestServer } from "unless-client/testing";
import { Server } from "../examples/server.js";
import { deferred, limit, listen } from "./support.js";

const scratch = new Server();
process.env.UNLESS_BIN ??= join(scratch.dir, "unless");
process.env.UNLESS_TOKEN = "a-production-token-that-must-not-leak";
process.env.UNLESS_OUTBOX_URL = "not a URL";

const server = await TestServer.start({ pull: ["job"] });
const kind = server.client.kind<number>("job");
beforeEach(() => server.reset());
after(() => Promise.all([server.close(), scratch.remove()]));

test("the README's test passes", limit, () => {
  const section = readFileSync("README.md", "utf8").split("## Tests on fake time")[1] ?? "";
  const program = /```js\n(.*?)```/s.exec(section)?.[1] ?? "";
  const env = { PATH: process.env.PATH, UNLESS_BIN: process.env.UNLESS_BIN };
  assert.match(execFileSync(process.execPath, ["--input-type=module", "-e", program], { env, encoding: "utf8" }), /pass 1/);
});

test("each job runs once at its own time, also under the runner's fake timers", limit, async (t) => {
  t.mock.timers.enable();
  const ran: string[] = [];
  await kind.schedule("k", 2, { after: 0 });
  const worker = kind.worker(async ({ payload }) => {
    ran.push((await server.now()).toISOString());
    if (payload > 0) await kind.schedule("k", payload - 1, { after: "1d" });
  });
  server.work(worker);
  await server.advance({ to: new Date("2030-01-03T12:00:00Z") });
  assert.deepEqual(ran, ["2030-01-01T12:00:00.000Z", "2030-01-02T12:00:00.000Z", "2030-01-03T12:00:00.000Z"]);
});

test("commands keep their order across clients and resets", limit, async () => {
  const other = new Unless({ url: server.url }).kind<number>("job");
  for (let round = 0; round < 2; round++) {
    await Promise.all([1, 2, 3].map((n) => kind.schedule("k", n, { after: "1h" })));
    assert.equal((await other.cancel("k")).outcome, "cancelled");
    const { outcome, action } = await kind.schedule("k", 4, { after: "1h" });
    assert.deepEqual([outcome, action?.dueAt], ["scheduled", "2030-01-01T13:00:00Z"]);
    await server.advance(30_000);
    await kind.cancel("k");
    await server.reset();
  }
});

test("a failure rejects unless it is allowed", limit, async () => {
  const fail = ({ attempt }: { attempt: number }) => assert.notEqual(attempt, 1, "no card");
  server.work(kind.worker(fail, { log: () => undefined }));
  await kind.schedule("a", 0, { after: "1h" });
  await assert.rejects(
    server.advance("2h"),
    (error) =>
      error instanceof HandlerError && /job "a", attempt 1 .*no card/.test(error.message) && error.cause instanceof assert.AssertionError,
  );
  await kind.schedule("b", 0, { after: "1h" });
  assert.equal((await server.advance("2h", { allowFailures: true })).failures[0]?.key, "b");
});

test("what could never run is not passed over", limit, async (t) => {
  await assert.rejects(kind.schedule("k", 0, { after: "1h", tx: new pg.Client() }), /outboxUrl/);
  const warn = t.mock.method(console, "warn", () => undefined);
  await server.client.kind("jbo").schedule("k", 0, { after: "1h" });
  await server.advance("1h");
  assert.match(String(warn.mock.calls[0]?.arguments[0]), /due actions of jbo have not run/);
});

test("a blocked handler is named, and spoils no later test", limit, async () => {
  const started = deferred();
  const block = ({ signal }: { signal: AbortSignal }) => (started.resolve(), once(signal, "abort"));
  server.work(kind.worker(block, { log: () => undefined }));
  await kind.schedule("stuck", 0, { after: 0 });
  await started.promise;
  await assert.rejects(server.advance("1d", { patience: 500 }), /the key "stuck"/);
  await server.reset();
  assert.deepEqual((await server.advance("1d")).failures, []);
});

test("a webhook's signature holds after a month of fake time", limit, async (t) => {
  const secret = `whsec_${Buffer.alloc(32, 1).toString("base64")}`;
  const delivered: string[] = [];
  const url = await listen(t, (request, response) => {
    void text(request).then((body) => {
      delivered.push(server.client.kind("mail").verifyWebhook({ secret, body, headers: request.headers }).dueAt);
      response.end();
    });
  });
  const config = join(scratch.dir, "unless.toml");
  writeFileSync(config, `[kinds.mail]\nwebhook = "${url}"\nsecret_env = "MAIL_SECRET"\n`);
  const own = await TestServer.start({ config, env: { MAIL_SECRET: secret }, start: "2027-01-01T00:00:00Z" });
  t.after(() => own.close());
  await own.client.kind("mail").schedule("k", null, { after: "30d" });
  await own.advance("30d");
  assert.deepEqual(delivered, ["2027-01-31T00:00:00Z"]);
});

test("a server that cannot start says why", limit, async (t) => {
  await assert.rejects(TestServer.start({ config: join(scratch.dir, "absent.toml") }), /absent\.toml/);
  const program = process.env.UNLESS_BIN;
  t.after(() => (process.env.UNLESS_BIN = program));
  process.env.UNLESS_BIN = join(scratch.dir, "absent");
  await assert.rejects(TestServer.start(), /UNLESS_BIN is .*absent/);
});

for (const ending of ["", 'process.kill(process.pid, "SIGKILL")']) {
  test(`the server ends when its test ${ending ? "is killed" : "forgets it"}`, limit, async () => {
    const folder = join(scratch.dir, ending ? "killed" : "forgotten");
    mkdirSync(folder);
    const program = `import { TestServer } from "unless-client/testing"; console.log((await TestServer.start()).url); ${ending}`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", program], { env: { ...process.env, TMPDIR: folder } });
    assert.match(await text(child.stdout), /^http:/);
    while (readdirSync(folder).length > 0) await setTimeout(10);
  });
}
