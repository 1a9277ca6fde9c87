// Builds the package twice: dist/src is for import, and dist/cjs for require.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";

function compile(project) {
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--project", project], { stdio: "inherit" });
}

compile("tsconfig.json");
compile("tsconfig.cjs.json");
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
