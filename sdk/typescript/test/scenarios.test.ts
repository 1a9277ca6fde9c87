// Runs the scenarios that Go and Python run too. internal/test/scenarios/doc.go explains their form.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import * as exported from "unless-client";
import { ApiError, type Job, Permanent, Snooze } from "unless-client";
import { TestServer } from "unless-client/testing";
import { binary } from "../examples/server.js";
import { defaults } from "../src/defaults.js";
import { collect, limit } from "./support.js";

type Fields = Record<string, unknown>;
type Methods = Record<string, (...given: unknown[]) => Promise<unknown> | AsyncIterable<unknown>>;

interface Step {
  do: string;
  key?: string;
  payload?: unknown;
  options?: Fields;
  items?: Step[];
  append?: unknown;
  callers?: number;
  want?: unknown;
  refused?: string;
  note?: string;
}

interface Names {
  kind: string[];
  client: string[];
  errors: string[];
  seconds: Record<string, number>;
  counts: Record<string, number>;
}

const load = (file: string): unknown =>
  JSON.parse(readFileSync(new URL(`../../../../internal/test/scenarios/testdata/${file}`, import.meta.url), "utf8"));
const scenarios = load("scenarios.json") as Record<string, Step[]>;
const names = load("names.json") as Names;

binary();
const server = await TestServer.start({ pull: ["jobs"] });
after(() => server.close());
const jobs = server.client.kind("jobs");

const camel = (name: string) => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
const inCamel = (fields: Fields = {}) => Object.fromEntries(Object.entries(fields).map(([name, value]) => [camel(name), value]));
const isObject = (value: unknown): value is Fields => typeof value === "object" && value !== null;

function matches(got: unknown, want: unknown): boolean {
  if (Array.isArray(want)) return Array.isArray(got) && got.length === want.length && want.every((item, i) => matches(got[i], item));
  if (!isObject(want)) return (got ?? null) === want;
  if (!isObject(got)) return false;
  return Object.entries(want).every(([name, value]) =>
    name === "payload" || name === "output" ? isDeepStrictEqual(got[name], value) : matches(got[camel(name)], value),
  );
}

function handle(job: Job<unknown>, ran: unknown[]): void {
  ran.push(job);
  const payload = isObject(job.payload) ? job.payload : {};
  if (payload.end === "permanent") throw new Permanent("declined");
  if (payload.end === "snooze") throw new Snooze("1h");
  if (payload.output) job.setOutput(payload.output);
}

async function give({ do: method, key = "", ...step }: Step, ran: unknown[]): Promise<unknown> {
  const options = inCamel(step.options);
  if (method === "advance") {
    await server.advance(options.by as string, { allowFailures: true });
    return ran.splice(0);
  }
  if (step.items) {
    const items = step.items.map((item) => ({ key: item.key ?? "", payload: item.payload, ...inCamel(item.options) }));
    return (await jobs.scheduleMany(items)).map((item) => (item.error instanceof ApiError ? { refused: item.error.field } : item));
  }
  if ("append" in step) {
    const append = (payload: { items: unknown[] }) => payload.items.push(step.append);
    return (await Promise.all(Array.from({ length: step.callers ?? 1 }, () => jobs.update(key, append, options)))).pop();
  }
  if (method === "get") return jobs.get(key, options.id as string);
  if (method === "pause_countdown") {
    const { for: duration, ...others } = options;
    return jobs.pauseCountdown(key, duration as string, others);
  }

  const ofKind = names.kind.includes(method);
  const hasKey = ofKind && !["pause", "paused", "resume"].includes(method);
  const given = [...(hasKey ? [key] : []), ...("payload" in step ? [step.payload] : []), options];
  const answer = ((ofKind ? jobs : server.client) as unknown as Methods)[camel(method)]?.(...given);
  assert.ok(answer, `no method is named ${method}`);
  return Symbol.asyncIterator in answer ? collect(answer) : answer;
}

for (const [name, steps] of Object.entries(scenarios)) {
  test(name, limit, async () => {
    await server.reset();
    const ran: unknown[] = [];
    server.work(jobs.worker((job) => handle(job, ran), { log: () => undefined }));
    const versions = new Map<unknown, number>();
    for (const written of steps) {
      const step = JSON.parse(JSON.stringify(written), (_, value: unknown) => versions.get(value) ?? value) as Step;
      const text = JSON.stringify(step);
      if (step.refused) {
        await assert.rejects(give(step, ran), { name: "ApiError", field: step.refused }, text);
        continue;
      }
      const got = await give(step, ran);
      assert.ok(!("want" in step) || matches(got, step.want), `${text}\ngot ${JSON.stringify(got)}`);
      if (step.note) versions.set(step.note, (got as { action: { version: number } }).action.version);
    }
  });
}

test("the names are the shared ones", () => {
  const membersOf = (value: object) => [...Object.keys(value), ...Object.getOwnPropertyNames(Object.getPrototypeOf(value))];
  assert.deepEqual(membersOf(jobs).sort(), ["constructor", ...names.kind.map(camel)].sort());
  assert.deepEqual(membersOf(server.client).sort(), ["constructor", ...names.client.map(camel)].sort());

  const errors = Object.entries(exported).filter(([, value]) => typeof value === "function" && value.prototype instanceof Error);
  // Each language has its own way to spell "API".
  assert.deepEqual(errors.map(([name]) => name.toLowerCase()).sort(), names.errors.map((name) => name.toLowerCase()).sort());
});

test("the defaults are the shared ones", () => {
  const milliseconds = Object.fromEntries(Object.entries(names.seconds).map(([name, seconds]) => [name, seconds * 1000]));
  assert.deepEqual({ ...defaults }, inCamel({ ...milliseconds, ...names.counts }));
});
