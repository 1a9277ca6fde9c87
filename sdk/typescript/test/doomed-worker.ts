// A worker that takes a job and never ends it, for a test to kill.
import { Unless } from "unless-client";

const kind = new Unless({ url: process.argv[2] }).kind("killed");
await kind.worker(() => new Promise(() => process.send?.("started"))).run();
