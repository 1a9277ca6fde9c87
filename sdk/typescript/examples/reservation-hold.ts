// Releases seats that were held and not confirmed. `npm run example` tells the story, and checks it.
import assert from "node:assert/strict";
import { Snooze, Unless } from "unless-client";
import { Server } from "./server.js";

const server = new Server();
await server.start(["--pull", "expire"]);
try {
  const unless = new Unless({ url: server.url });
  const expire = unless.kind<{ seat: string }>("expire");

  // Ann and Bob hold seats. Ann pays, so her hold never expires.
  await expire.schedule("ann", { seat: "12A" }, { after: "15m" });
  await expire.schedule("bob", { seat: "12B" }, { after: "200ms" });
  const paid = await expire.cancel("ann", { reason: "paid" });
  console.log(`Ann pays in time: ${paid.outcome}`);
  assert.equal(paid.outcome, "cancelled");

  // Cat changes her seat, and the second hold replaces the first.
  await expire.schedule("cat", { seat: "14C" }, { after: "15m" });
  const changed = await expire.schedule("cat", { seat: "14D" }, { after: "400ms" });
  assert.equal(changed.replaced.length, 1);

  // The booking service is busy at first. It drops repeats by the business key, since a handler may run twice.
  const released = new Map<string, string>();
  let calls = 0;
  const done = new AbortController();
  const worker = expire.worker((job) => {
    if (++calls === 1) throw new Snooze("100ms", { busy: "kind", cause: "the booking service is busy" });
    released.set(job.businessKey, job.payload.seat);
    console.log(`The hold of ${job.key} has expired: seat ${job.payload.seat} is free`);
    if (released.size === 2) done.abort();
  });
  setTimeout(() => done.abort(), 20_000).unref();
  await worker.run({ signal: done.signal });
  assert.deepEqual([...released.values()].sort(), ["12B", "14D"]);

  const late = await expire.cancel("bob", { reason: "paid" });
  console.log(`Bob pays after his hold has expired: ${late.outcome}`);
  assert.equal(late.outcome, "too_late");
  assert.equal(late.actions[0]?.action?.state, "completed");
} finally {
  await server.remove();
}
