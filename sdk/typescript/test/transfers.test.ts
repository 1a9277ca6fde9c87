import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { Unless } from "unless-client";
import { Server } from "../examples/server.js";
import { collect, limit, listen } from "./support.js";

async function serve(t: TestContext, flags: string[] = []) {
  const server = new Server();
  t.after(() => server.remove());
  await server.start(flags);
  return { unless: new Unless({ url: server.url }), dir: server.dir };
}

test("an export is taken back, and a backup is restored", limit, async (t) => {
  const { unless, dir } = await serve(t);
  await unless.kind("hold").schedule("old", { seat_no: 2n ** 70n, name: "Zoë" }, { after: "1h" });
  await unless.kind("other").schedule("old", null, { after: "1h" });
  const [first = "", row = "", ...rest] = await collect(unless.export({ kind: "hold" }));
  assert.deepEqual(rest, ['{"type":"end","rows":1}\n']);

  const { exported_at: exportedAt } = JSON.parse(first) as { exported_at: string };
  const results = await unless.importRows([row, `\uFEFF${row.replace('"old"', '"new"').trim()}\r\n`], { exportedAt });
  assert.deepEqual(results, [{ outcome: "duplicate" }, { outcome: "scheduled" }]);
  await assert.rejects(unless.importRows([row, row.slice(0, 20)], { exportedAt }), /rows\[1\] is not a line/);

  const file = join(dir, "backup");
  await writeFile(file, unless.backup({ final: true, wait: 1000 }));
  const restored = await serve(t, ["--restore", file]);
  const { actions } = await restored.unless.kind("hold").timeline("new");
  assert.deepEqual(actions[0]?.payload, { seat_no: 2n ** 70n, name: "Zoë" });
});

test("a backup or an export that is cut short throws", limit, async (t) => {
  const url = await listen(t, (request, response) => {
    if (request.url === "/v1/backup") response.write("part", () => response.destroy());
    else response.end('{"type":"unless_export"}\n\n');
  });
  const cutShort = { name: "UnreachableError", message: /cut short/ };
  await assert.rejects(collect(new Unless({ url }).backup()), cutShort);
  await assert.rejects(collect(new Unless({ url }).export()), cutShort);
});

test("every route has a method", () => {
  const folder = new URL("../../src/", import.meta.url);
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts") && name !== "openapi.ts");
  const source = files.map((name) => readFileSync(new URL(name, folder), "utf8")).join("");
  const { paths } = JSON.parse(readFileSync(new URL("../../../server/openapi.json", folder), "utf8")) as { paths: object };
  const routes = Object.keys(paths).filter((path) => path.startsWith("/v1/"));
  assert.ok(routes.includes("/v1/schedule"));
  assert.deepEqual(
    routes.filter((route) => !source.includes(`"${route.slice(1)}"`)),
    [],
  );
});
