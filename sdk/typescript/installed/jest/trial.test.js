// A CommonJS project under Jest, with no configuration.
const { statSync } = require("node:fs");
const { readFile } = require("node:fs/promises");
const { Permanent, Unless, UnreachableError } = require("unless-client");
const { TestServer } = require("unless-client/testing");

jest.setTimeout(60_000);
let server;
beforeAll(async () => (server = await TestServer.start({ pull: ["end-trial"] })));
beforeEach(() => server.reset());
afterEach(() => jest.useRealTimers());
afterAll(() => server.close());

test("a trial ends after 30 days, even while Jest fakes the timers", async () => {
  jest.useFakeTimers();
  const trials = server.client.kind("end-trial");
  const [end, onError] = [jest.fn(), jest.fn()];
  await server.work(trials.worker((job) => end(job.payload), { onError }));
  await trials.schedule("ada", { plan: "pro" }, { after: "30d" });
  await server.advance("29d");
  expect(end).not.toHaveBeenCalled();
  await server.advance("1d");
  expect(end.mock.calls).toStrictEqual([[{ plan: "pro" }]]);
  expect(onError).not.toHaveBeenCalled();
});

test("a Permanent of another copy is obeyed inside an error of Node.js's own realm", async () => {
  let copy;
  jest.isolateModules(() => (copy = require("unless-client")));
  expect(copy.Permanent).not.toBe(Permanent);
  const trials = server.client.kind("end-trial");
  const log = jest.fn();
  const handler = () => readFile(__filename, { signal: AbortSignal.abort(new copy.Permanent("no such account")) });
  await server.work(trials.worker(handler, { log }));
  await trials.schedule("ada", null, { after: "1h" });
  await server.advance("1h", { allowFailures: true });
  expect((await trials.timeline("ada")).actions[0]).toMatchObject({ state: "failed", attempt: 1 });
  expect(log.mock.calls[0][0]).toMatch(/caused by: Permanent: no such account/);
});

test("values of Node.js's own realm are taken or refused as the test's are", async () => {
  const trials = server.client.kind("end-trial");
  const { mtime } = statSync(__filename);
  expect(mtime).not.toBeInstanceOf(Date);
  await trials.schedule("ada", { mtime, list: structuredClone([{ n: 1 }]) }, { at: structuredClone(new Date("2040-01-01")) });
  const [action] = (await trials.timeline("ada")).actions;
  expect(action).toMatchObject({ dueAt: "2040-01-01T00:00:00Z", payload: { mtime: mtime.toISOString(), list: [{ n: 1 }] } });
  for (const payload of [new Map(), structuredClone(new Map()), structuredClone(new Set())]) {
    await expect(trials.schedule("bo", payload, { after: "1h" })).rejects.toThrow(/JSON cannot hold/);
  }
});

test("a connection that fails in Node.js's own realm is unreachable", async () => {
  const trials = new Unless({ url: server.url.replace("http:", "https:") }).kind("end-trial");
  await expect(trials.retry("ada")).rejects.toThrow(UnreachableError);
});
