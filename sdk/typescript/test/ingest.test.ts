import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { limit } from "./support.js";

const rules = `
[kinds.close]
pull = true

[[kinds.close.on]]
event = "order.placed"
do = "schedule"
key = "{data.orderId}"
after = "1h"
`;

test("events are posted", limit, async (t) => {
  const server = new Server();
  t.after(() => server.remove());
  const file = join(server.dir, "unless.toml");
  writeFileSync(file, rules);
  await server.start(["--config", file]);

  const placed = { specversion: "1.0", id: "1", source: "/shop", type: "order.placed", time: new Date() };
  const order = { ...placed, data: { orderId: 2n ** 70n } };
  const { events } = await new Unless({ url: server.url }).ingest([order, order, placed, { ...placed, type: "other" }]);
  assert.deepEqual(events[0]?.results, [{ kind: "close", do: "schedule", key: String(2n ** 70n), outcome: "scheduled" }]);
  assert.equal(events[1]?.results[0]?.outcome, "duplicate");
  assert.ok(events[2]?.results[0]?.setAside);
  assert.equal(events[3]?.matched, false);
});
