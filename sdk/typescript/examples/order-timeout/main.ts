// Tells the shop's story on a PostgreSQL and a server of its own, and checks it: `npm run example:order-timeout`.
import assert from "node:assert/strict";
import pg from "pg";
import { Unless } from "unless-client";
import { startPostgres } from "../postgres.js";
import { Server } from "../server.js";
import { Shop, shopSchema } from "./shop.js";

const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url });
const server = new Server();
const serve = () => server.start(["--pull", "close"], { UNLESS_OUTBOX_URL: postgres.url });
try {
  await serve();
  await pool.query(shopSchema);
  const unless = new Unless({ url: server.url });
  const shop = new Shop(unless, pool, "2s");

  console.log("An order closes after 30 minutes (here 2 s) unless it is paid. The server is down, and the shop goes on.");
  await server.kill();
  await shop.place("order-1", 3);
  await shop.place("order-2", 1);
  assert.equal(await shop.pay("order-2", "pay-7"), true);
  assert.equal(await shop.pay("order-2", "pay-7"), false);
  console.log("order-2 is paid. The notice comes twice, and the inbox drops the repeat.");

  console.log("The server comes back, and relays the outbox.");
  await serve();
  const stop = new AbortController();
  const working = shop.worker().run({ signal: stop.signal });
  const signal = AbortSignal.timeout(30_000);
  for await (const event of unless.events({ kind: "close", cursor: "start", signal })) if (event.state === "completed") break;
  stop.abort();
  await working;

  for (const [id, expected] of Object.entries({ "order-1": "closed", "order-2": "paid" })) {
    const status = await shop.status(id);
    console.log(`${id}: ${String(status)}`);
    assert.equal(status, expected);
  }
} finally {
  await server.remove();
  await pool.end();
  await postgres.remove();
}
