import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { Unless, WebhookError, type WebhookRequest } from "unless-client";
import { Server } from "../examples/server.js";
import { deferred, limit, listen } from "./support.js";

test("a real delivery is verified, and one that was changed is refused", limit, async (t) => {
  const secret = randomBytes(32).toString("base64");
  const delivery = deferred<WebhookRequest>();
  const receiver = await listen(t, (request, response) => {
    void buffer(request).then((body) => {
      response.end();
      delivery.resolve({ secret, body, headers: request.headers });
    });
  });
  const server = new Server();
  t.after(() => server.remove());
  const config = join(server.dir, "unless.toml");
  writeFileSync(config, `[kinds.expire]\nwebhook = "${receiver}"\nsecret_env = "SECRET"\n`);
  await server.start(["--config", config], { SECRET: secret });
  const unless = new Unless({ url: server.url });
  const expire = unless.kind<{ id: bigint }>("expire");
  const [key, payload] = ["a:b é+%\n", { id: 2n ** 64n }];
  const { action } = await expire.schedule(key, payload, { after: 0, tenant: "north" });
  assert.ok(action);

  const request = await delivery.promise;
  const unsigned = { id: action.id, attempt: 1, tenant: "north" };
  assert.deepEqual(expire.verifyWebhook(request), {
    kind: "expire",
    key,
    dueAt: action.dueAt,
    businessKey: action.businessKey,
    payload,
    unsigned,
  });

  const wrapped = `\uFEFFwhsec_${secret.slice(0, 21)}\r\n${secret.slice(21, 30)}\n  ${secret.slice(30)}\n`;
  for (const written of [wrapped, `${randomBytes(32).toString("base64")}, ${secret}`]) {
    assert.equal(expire.verifyWebhook({ ...request, secret: written }).key, key);
  }
  assert.throws(() => expire.verifyWebhook({ ...request, secret: "\n" }), /empty/);

  const forged = `expire:other:${action.dueAt}`;
  const changes = [
    { "idempotency-key": forged, "unless-key": "other" },
    { "unless-key": "other" },
    { "unless-due-at": "2030-01-01T00:00:00Z" },
    { "webhook-signature": "" },
  ];
  for (const change of changes) {
    const headers = Object.assign({}, request.headers, change);
    assert.throws(() => expire.verifyWebhook({ ...request, headers }), WebhookError);
  }
  assert.throws(() => expire.verifyWebhook({ ...request, body: "{}" }), WebhookError);
  assert.throws(() => expire.verifyWebhook({ ...request, secret: randomBytes(32).toString("base64") }), WebhookError);
  assert.throws(() => unless.kind("refund").verifyWebhook(request), WebhookError);
});
