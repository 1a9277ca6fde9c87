// Handles one job and ends by itself. It is run in both module forms, under tsx and as a bundle.
import { Unless, type Job } from "unless-client";

const expire = new Unless({ url: process.env.UNLESS_SERVER }).kind<{ seat: string }>("expire");
const stop = new AbortController();

function release(job: Job<{ seat: string }>) {
  // @ts-expect-error The types are there, and are not `any`.
  void job.payload.row;
  stop.abort();
}

function onError(error: unknown) {
  console.error(error);
  process.exitCode = 1;
}

void expire.schedule("one", { seat: "1A" }, { after: 0 }).then(() => expire.worker(release, { onError }).run({ signal: stop.signal }));
