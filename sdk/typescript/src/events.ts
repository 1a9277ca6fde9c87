import type { EventFilter } from "./client.js";
import { refusedByTls } from "./connecting.js";
import { decode } from "./json.js";
import { onAbort } from "./signals.js";
import { clearTimeout, pause, setTimeout } from "./timers.js";
import { backoff, isTransient, type Transport } from "./transport.js";
import type { StreamEvent } from "./types.js";

/** The server writes at least every 15 s, so a connection that is silent for this long is dead. */
const silence = 45_000;

/** Yields the messages of one connection. Parsers of server-sent events hide those with only an id, which a quiet stream resumes from. */
async function* messages(transport: Transport, url: URL, signal: AbortSignal | undefined) {
  const connection = new AbortController();
  const close = () => connection.abort();
  const stopListening = onAbort(signal, close);
  let timer = setTimeout(close, silence);
  try {
    const { body } = await transport.open(url, { signal: connection.signal });
    let rest = "";
    for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
      clearTimeout(timer);
      const whole = (rest + text).split("\n\n");
      rest = whole.pop() ?? "";
      for (const message of whole) {
        yield { id: /(?:^|\n)id: ?([^\n]*)/.exec(message)?.[1], data: /(?:^|\n)data: ?([^\n]*)/.exec(message)?.[1] };
      }
      timer = setTimeout(close, silence);
    }
  } finally {
    clearTimeout(timer);
    stopListening();
    close();
  }
}

export async function* streamEvents(transport: Transport, { cursor, signal, ...filter }: EventFilter): AsyncGenerator<StreamEvent, void> {
  const ended = () => signal?.aborted;
  for (let failures = 0; !ended(); failures++) {
    const url = transport.url("v1/events", { ...filter, cursor });
    let failure: unknown;
    try {
      for await (const { id, data } of messages(transport, url, signal)) {
        failures = 0;
        cursor = id ?? cursor;
        if (data) yield { ...(decode(data) as StreamEvent), cursor: cursor ?? "" };
      }
    } catch (error) {
      failure = transport.failure(error);
      // With no cursor yet, a later connection would skip events unnoticed.
      if (!ended() && (!isTransient(failure) || refusedByTls(failure) || cursor === undefined)) throw failure;
    }
    await pause(backoff(failures, failure), signal);
  }
}
