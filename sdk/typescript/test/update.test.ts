import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ApiError, type Edit, Unless, UnlessError } from "unless-client";
import { Server } from "../examples/server.js";
import { limit, proxy } from "./support.js";

interface Cart {
  items: string[];
  note?: string;
  address?: { city: string };
}

const server = new Server();
await server.start([]);
after(() => server.remove());
const unless = new Unless({ url: server.url });

async function store(key: string, payload: string): Promise<void> {
  const body = `{"kind":"carts","key":"${key}","after":"1h","payload":${payload}}`;
  const answer = await fetch(new URL("v1/schedule", server.url), { method: "POST", body });
  assert.equal(answer.status, 200, await answer.text());
}

async function stored(key: string): Promise<string | undefined> {
  const answer = await fetch(new URL(`v1/timeline?kind=carts&key=${key}`, server.url));
  return /"payload":(.*)\}\],"series"/.exec(await answer.text())?.[1];
}

const untyped = (edit: (cart: Cart) => unknown) => edit as Edit<Cart>;

test("each natural way to write the function works, and keeps what it does not know", limit, async () => {
  const unknown = `"big":12345678901234567890123,"exact":0.10000000000000000001,"float":1.0`;
  const edits: [Edit<Cart>, string][] = [
    [(cart) => void cart.items.push("b"), `"items":["a","b"],"note":"n"`],
    [untyped((cart) => cart.items.push("b")), `"items":["a","b"],"note":"n"`],
    [untyped((cart) => cart.items.sort()), `"items":["a"],"note":"n"`],
    [untyped((cart) => delete cart.note), `"items":["a"]`],
    [(cart) => ({ ...cart, note: "m" }), `"items":["a"],"note":"m"`],
    [(cart) => ({ items: [...cart.items, "b"] }), `"items":["a","b"],"note":"n"`],
    [({ note, ...rest }) => ({ ...rest, items: [note ?? ""] }), `"items":["n"]`],
    [(cart) => Promise.resolve({ ...cart, items: structuredClone(cart).items.slice(1) }), `"items":[],"note":"n"`],
  ];
  for (const [i, [edit, want]] of edits.entries()) {
    await store(`way-${i}`, `{"items":["a"],"note":"n",${unknown}}`);
    assert.equal((await unless.kind<Cart>("carts").update(`way-${i}`, edit)).outcome, "updated");
    assert.equal(await stored(`way-${i}`), `{${want},${unknown}}`, String(edit));
  }
});

test("what a function returns by accident is never the payload", limit, async () => {
  const carts = unless.kind<Cart>("carts");
  await store("accident", `{"items":["a"]}`);
  await carts.update(
    "accident",
    untyped((cart) => (cart.address = { city: "Oslo" })),
  );
  const splice = untyped((cart) => cart.items.splice(0, 1));
  await assert.rejects(carts.update("accident", splice), /unclear/);
  await assert.rejects(
    carts.update("accident", () => Promise.reject(new Error("not today"))),
    /not today/,
  );
  assert.equal(await stored("accident"), `{"items":["a"],"address":{"city":"Oslo"}}`);
});

test("an update whose answer is lost runs its function once, though another follows it", limit, async (t) => {
  const direct = unless.kind<number>("carts");
  await direct.schedule("lost", 0, { after: "1h" });
  const { url, bodies } = await proxy(t, server.url, "/v1/update", async (forward, response) => {
    await forward();
    await direct.update("lost", (n) => n + 10);
    response.destroy();
  });
  const result = await new Unless({ url }).kind<number>("carts").update("lost", (n) => n + 1);
  assert.deepEqual([result.outcome, await stored("lost"), bodies.length], ["updated", "11", 2]);
});

test("an update that never arrived is not mistaken for another with the same payload", limit, async (t) => {
  const direct = unless.kind<number>("carts");
  await direct.schedule("dropped", 0, { after: "1h" });
  const { url } = await proxy(t, server.url, "/v1/update", async (_, response) => {
    await direct.update("dropped", (n) => n + 1);
    response.destroy();
  });
  await new Unless({ url }).kind<number>("carts").update("dropped", (n) => n + 1);
  assert.equal(await stored("dropped"), "2");
});

test("an update that always loses gives up with an error", limit, async () => {
  const counts = new Unless({ url: server.url, retryFor: 0 }).kind<number>("carts");
  await counts.schedule("busy", 0, { after: "1h" });
  const losing = counts.update("busy", async () => (await counts.update("busy", 1), 2));
  await assert.rejects(losing, (error) => error instanceof UnlessError && !(error instanceof ApiError));
  assert.equal(await stored("busy"), "1");
});

test("a result that would be dropped, a missing version and misplaced arguments are refused", limit, async () => {
  await store("mistakes", `{"items":["a"],"note":"n"}`);
  const carts = unless.kind<Cart>("carts");
  await assert.rejects(
    carts.update(
      "mistakes",
      untyped((cart) => cart.items.length + 1),
    ),
    /has changed nothing/,
  );
  assert.equal(
    (
      await carts.update(
        "mistakes",
        untyped((cart) => (cart.note = "n")),
      )
    ).outcome,
    "updated",
  );
  await assert.rejects(carts.update("mistakes", { items: [] }, { ifVersion: undefined }), /ifVersion has no value/);
  await assert.rejects(carts.reschedule("mistakes", { after: "1m", ifVersion: undefined }), /ifVersion has no value/);
  await assert.rejects(carts.schedule("mistakes", { items: [] }, undefined as never), /a key, a payload, and then options/);
  const connection = { query: () => undefined };
  await assert.rejects(carts.cancel("mistakes", connection as never), /goes in the option tx/);
  await assert.rejects(carts.cancel("mistakes", { client: connection } as never), /goes in the option tx/);
  assert.equal(await stored("mistakes"), `{"items":["a"],"note":"n"}`);
});
