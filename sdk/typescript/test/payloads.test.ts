import assert from "node:assert/strict";
import { after, test } from "node:test";
import { runInNewContext } from "node:vm";
import { LosslessNumber, Snooze, Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { limit, reaches, work } from "./support.js";

const server = new Server();
await server.start(["--pull", "stored", "--pull", "snoozed"]);
after(() => server.remove());
const { url } = server;
const unless = new Unless({ url });
const later = { after: "1h" };

class Private {
  #cents = 5;
  currency = "EUR";
  total() {
    return this.#cents;
  }
}

class Derived {
  first = "Ann";
  get greeting() {
    return `Dear ${this.first}`;
  }
}

const balances = new WeakMap<object, number>();
class Opaque {
  balance() {
    return balances.get(this);
  }
}

class Seat {
  row = 12;
  label() {
    return String(this.row);
  }
}

const circle: unknown[] = [];
circle.push(circle);

const refused: [unknown, RegExp][] = [
  [{ a: [new Set([1])] }, /payload\.a\[0\] is of the type Set/],
  [new Map([[1, 2]]), /Map/],
  [new Uint8Array(1), /Uint8Array/],
  [new Error("down"), /Error/],
  [/a/, /type RegExp/],
  [{ user: Promise.resolve(1) }, /payload\.user is of the type Promise/],
  [{ n: NaN }, /payload\.n is NaN/],
  [[-Infinity], /-Infinity/],
  [Object(NaN), /NaN/],
  [[1, undefined], /payload\[1\] is undefined/],
  [new Array(1), /payload\[0\] is undefined/],
  [{ f: () => 1 }, /is a function/],
  [Symbol("s"), /is a symbol/],
  [{ at: new Date(NaN) }, /payload\.at is an invalid Date/],
  [{ toJSON: () => undefined }, /returns nothing/],
  [{ toJSON: () => new Set() }, /Set/],
  [new Private(), /private fields/],
  [new Derived(), /without greeting/],
  [new Opaque(), /arrive empty/],
  [Object.create({ inherited: 1 }), /without inherited/],
  ["hi 😀".slice(0, 4), /payload has half of a surrogate pair/],
  [{ "\ude00": 1 }, /a name in payload has half/],
  [circle, /contains itself/],
];

test("a payload that would change is refused before anything is sent", limit, async (t) => {
  const send = t.mock.fn(fetch);
  const kind = new Unless({ url, fetch: send }).kind("refused");
  for (const [payload, message] of refused) {
    await assert.rejects(kind.schedule("k", payload, later), { message });
    await assert.rejects(kind.update("k", payload), { message });
    const items = [null, payload].map((each) => ({ key: "k", payload: each, ...later }));
    await assert.rejects(kind.scheduleMany(items), { message });
  }
  assert.equal(send.mock.callCount(), 0);
});

test("an option or a query that would change is refused", limit, async () => {
  const kind = unless.kind("refused");
  await assert.rejects(kind.timeline("\ud83d"), { name: "TypeError", message: /key has half/ });
  await assert.rejects(unless.events({ key: "\ud83d", cursor: "start" }).next(), { name: "TypeError", message: /key has half/ });
  await assert.rejects(kind.skip("k", { at: Date.parse("never") as never }), /at is NaN/);
  await assert.rejects(unless.preview({ every: "1h", count: NaN }), /count is NaN/);
});

test("a snooze that cannot be sent fails its attempt", limit, async (t) => {
  const kind = unless.kind("snoozed");
  work(t, kind, () => Promise.reject(new Snooze(NaN)));
  await kind.schedule("k", null, { after: 0 });
  await reaches(unless, "snoozed", "k", "retrying");
  assert.match((await kind.timeline("k")).actions[0]?.lastError ?? "", /snooze was refused/);
});

async function roundTrip(key: string, payload: unknown): Promise<unknown> {
  const kind = unless.kind("whole");
  await kind.schedule(key, payload, later);
  return (await kind.timeline(key)).actions[0]?.payload;
}

test("every finite number comes back as that number", limit, async () => {
  const numbers = [1e21, -1.5e300, 2 ** 53, 2 ** 60, 1e20, Number.MAX_VALUE, Number.MIN_VALUE, Number.MAX_SAFE_INTEGER, 1e-7, 0.1];
  const others = [10n ** 21n, ...["1e400", "1e-400", "9007199254740993.0"].map((digits) => new LosslessNumber(digits))];
  assert.deepEqual(await roundTrip("numbers", [...numbers, ...others]), [...numbers, ...others]);
});

test("objects that lose no data are taken", limit, async () => {
  const shared = { text: "😀" };
  const payload = {
    twice: [shared, shared],
    seat: new Seat(),
    at: new Date(0),
    bare: Object.assign(Object.create(null) as object, { a: 1 }),
    foreign: runInNewContext("({ a: [1] })") as unknown,
    converted: Object.assign(new Private(), { toJSON: () => 5 }),
    absent: undefined,
  };
  assert.deepEqual(await roundTrip("objects", payload), JSON.parse(JSON.stringify(payload)));
});

test("a payload is sent as it was at the call", limit, async () => {
  const payload = { n: 1 };
  const arrived = roundTrip("reused", payload);
  payload.n = 2;
  assert.deepEqual(await arrived, { n: 1 });
});

test("a stored payload that cannot be read fails alone", limit, async (t) => {
  // A server takes no such payload over HTTP, so it is put into the answers.
  const deep = "[".repeat(50_000) + "]".repeat(50_000);
  const swapping: typeof fetch = async (...request) => {
    const answer = await fetch(...request);
    return new Response((await answer.text()).replace('"stand-in"', deep), answer);
  };
  const kind = new Unless({ url, fetch: swapping }).kind("stored");
  const good = { payload: ['}],"payload":\\', 2n ** 70n] };
  await kind.schedule("deep", "stand-in", { after: 0 });
  await kind.schedule("good", good, { after: 0 });
  const seen: unknown[] = [];
  work(t, kind, ({ payload, attempt }) => seen.push([payload, attempt]));
  await reaches(unless, "stored", "good", "completed");
  await reaches(unless, "stored", "deep", "failed");
  assert.deepEqual(seen, [[good, 1]]);
  assert.match((await kind.timeline("deep")).actions[0]?.lastError ?? "", /payload cannot be read/);
});
