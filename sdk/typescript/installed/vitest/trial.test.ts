// A project of ES modules under Vitest, with no configuration.
import { Job, Permanent } from "unless-client";
import { TestServer } from "unless-client/testing";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";

vi.setConfig({ testTimeout: 60_000, hookTimeout: 60_000 });
const server = await TestServer.start({ pull: ["end-trial"] });
beforeEach(() => server.reset());
afterEach(() => vi.useRealTimers());
afterAll(() => server.close());

const trials = server.client.kind<{ plan: string }>("end-trial");

function endTrial(job: Job<{ plan: string }>) {
  if (job.payload.plan === "") throw new Permanent("no plan");
  job.setOutput({ ended: job.payload.plan });
}

test("a trial ends after 30 days, even while Vitest fakes the timers", async () => {
  vi.useFakeTimers();
  const [handler, onError] = [vi.fn(endTrial), vi.fn()];
  await server.work(trials.worker(handler, { onError }));
  await trials.schedule("ada", { plan: "pro" }, { after: "30d" });
  await server.advance("29d");
  expect(handler).not.toHaveBeenCalled();
  await server.advance("1d");
  expect((await trials.waitFor("ada")).output).toStrictEqual({ ended: "pro" });
  expect(onError).not.toHaveBeenCalled();
});

test("a handler is tested with no server", () => {
  const job = Job.forTest({ plan: "pro" });
  endTrial(job);
  expect(job.output).toStrictEqual({ ended: "pro" });
  expect(() => endTrial(Job.forTest({ plan: "" }))).toThrow(Permanent);
});
