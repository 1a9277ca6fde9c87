import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { limit, proxy } from "./support.js";

const server = new Server();
await server.start([]);
after(() => server.remove());

const march = "2047-03-01T00:00:00+01:00";
const berlin = `${march}[Europe/Berlin]`;
const utc = new Date(march).toISOString();

test("months are counted in the zone that at names", limit, async () => {
  const times = await new Unless({ url: server.url }).preview({ every: "1mo", at: berlin, count: 3 });
  const firsts = [march, "2047-04-01T00:00:00+02:00", "2047-05-01T00:00:00+02:00"];
  assert.deepEqual(times.map(Date.parse), firsts.map(Date.parse));
});

test("a series sends the offset and the name of its zone", limit, async (t) => {
  const front = await proxy(t, server.url, "/v1/schedule/batch", async (forward, response) => {
    response.end(await ((await forward()) as Response).text());
  });
  const cases = [
    [{ every: "1mo", at: march }, march, undefined],
    [{ every: "1mo", at: berlin }, march, "Europe/Berlin"],
    [{ cron: "0 9 * * *", at: berlin }, march, "Europe/Berlin"],
    [{ every: "1mo", at: berlin, tz: "Asia/Tokyo" }, march, "Asia/Tokyo"],
    [{ every: "1mo", at: `${march}[+01:00]` }, march, undefined],
    [{ every: "1mo", at: Object.assign(new Date(march), { timeZone: "Europe/Berlin" }) }, utc, "Europe/Berlin"],
    [{ every: "1mo", at: new Date(march) }, utc, undefined],
    [{ at: berlin }, march, undefined],
  ] as const;
  await new Unless(front).kind("bill").scheduleMany(cases.map(([options], i) => ({ key: String(i), payload: null, ...options })));
  const { items } = JSON.parse(front.bodies[0] ?? "") as { items: { at: string; tz?: string }[] };
  assert.deepEqual(
    items.map(({ at, tz }) => [at, tz]),
    cases.map(([, at, tz]) => [at, tz]),
  );
});

test("a series with only an offset is counted in it", limit, async () => {
  const bill = new Unless({ url: server.url }).kind("offset");
  await bill.schedule("k", null, { every: "1mo", at: march });
  const { series } = await bill.schedule("k", null, { every: "1mo", at: march });
  assert.deepEqual([series?.tz, series?.redeclared], ["+01:00", true]);
  for (const month of ["03", "04", "05"]) {
    assert.equal((await bill.skip("k", { at: `2047-${month}-01T00:00:00+01:00` })).outcome, "cancelled");
  }
});
