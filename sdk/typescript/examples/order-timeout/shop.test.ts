import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import pg from "pg";
import { TestServer } from "unless-client/testing";
import { startPostgres } from "../postgres.js";
import { binary } from "../server.js";
import { Shop, shopSchema } from "./shop.js";

binary(); // In your own project, unless is on the PATH.
const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url });
const server = await TestServer.start({ pull: ["close"], outboxUrl: postgres.url });
const shop = new Shop(server.client, pool);
await pool.query(shopSchema);

beforeEach(async () => {
  await server.reset();
  await pool.query("TRUNCATE orders, restocks");
  server.work(shop.worker());
});

after(async () => {
  await server.close();
  await pool.end();
  await postgres.remove();
});

async function restocks(): Promise<unknown[]> {
  return (await pool.query<object>("SELECT * FROM restocks")).rows;
}

test("an unpaid order closes after 30 minutes, and a later payment is to be refunded", async () => {
  await shop.place("order-1", 3);
  await server.advance("29m59s");
  assert.equal(await shop.status("order-1"), "unpaid");
  await server.advance("1s");
  assert.equal(await shop.status("order-1"), "closed");
  assert.deepEqual(await restocks(), [{ order_id: "order-1", items: 3 }]);

  await shop.pay("order-1", "pay-1");
  assert.equal(await shop.status("order-1"), "refund due");
});

test("a payment at the last moment cancels the closing, and counts once", async () => {
  await shop.place("order-1", 3);
  await server.advance("29m59s");
  await shop.pay("order-1", "pay-1");
  await shop.pay("order-1", "pay-1");
  await server.advance("1h");
  assert.equal(await shop.status("order-1"), "paid");
  const { actions } = await server.client.kind("close").timeline("order-1");
  assert.equal(actions[0]?.state, "cancelled");
});

test("an order that is rolled back leaves no timeout", async () => {
  await shop.place("order-1", 3);
  await server.advance("20m");
  await assert.rejects(shop.place("order-1", 9), { code: "23505" });
  await server.advance("10m");
  assert.deepEqual(await restocks(), [{ order_id: "order-1", items: 3 }]);
});
