// The rows that a server's relay has failed to send.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { Unless } from "unless-client";
import { startPostgres } from "../examples/postgres.js";
import { Server } from "../examples/server.js";
import { limit } from "./support.js";

const overAPage = 101;

test("failed rows are listed and discarded", limit, async (t) => {
  const postgres = await startPostgres();
  const pool = new pg.Pool({ connectionString: postgres.url });
  const server = new Server();
  t.after(async () => {
    await server.remove();
    await pool.end();
    await postgres.remove();
  });
  await server.start([], { UNLESS_OUTBOX_URL: postgres.url });
  await pool.query(
    `INSERT INTO unless_outbox (namespace, format, kind, action_key, command, written_at)
     SELECT 'default', 3, 'close', 'a', $1, 0 FROM generate_series(1, $2::int)`,
    [JSON.stringify({ operation: "schedule", after: 60 }), overAPage],
  );
  const unless = new Unless({ url: server.url });
  while ((await unless.stats()).outbox?.parked !== overAPage) await sleep(20, undefined, { signal: t.signal });

  const rows = [];
  for await (const row of unless.outboxRows()) rows.push(row);
  assert.equal(rows.length, overAPage);
  const [first] = rows;
  assert.ok(first);
  assert.match(first.error, /after must be a string/);
  assert.equal((await unless.discardOutboxRow(first.row)).discarded, true);
  assert.equal((await unless.discardOutboxRow(first.row)).discarded, false);
});
