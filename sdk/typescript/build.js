// Builds the package twice: dist/src is for import, and dist/cjs for require.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

function compile(project) {
  const { status } = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc", "--project", project], { stdio: "inherit" });
  if (status !== 0) process.exit(1);
}

compile("tsconfig.json");
compile("tsconfig.cjs.json");
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');

// See src/thread/source.d.ts.
const { outputFiles } = buildSync({ entryPoints: ["src/thread/main.ts"], bundle: true, platform: "node", target: "node20", write: false });
const source = JSON.stringify(outputFiles[0].text);
writeFileSync("dist/src/thread/source.js", `export const source = ${source};\n`);
writeFileSync("dist/cjs/thread/source.js", `exports.source = ${source};\n`);
