// Answers that come in pieces, or line by line.
import { UnreachableError } from "./errors.js";
import { onAbort } from "./signals.js";
import { clearTimeout, setTimeout } from "./timers.js";
import type { Request, Transport } from "./transport.js";

/** The server sends an empty line every 15 s. */
const lineSilence = 45_000;

/** Yields an answer's body as it comes. Only the wait for the server counts as silence, so the reader may be slow. */
export async function* download(transport: Transport, path: string, { query, body, signal }: Request, silence: number) {
  signal?.throwIfAborted();
  const url = transport.url(path, query);
  const connection = new AbortController();
  const close = () => connection.abort(new Error(`nothing came for ${silence} ms`));
  const stopListening = onAbort(signal, close);
  let timer = setTimeout(close, silence);
  let begun = false;
  try {
    const response = await transport.open(url, { body, signal: connection.signal });
    begun = true;
    for await (const chunk of response.body ?? []) {
      clearTimeout(timer);
      yield chunk as Uint8Array;
      timer = setTimeout(close, silence);
    }
  } catch (error) {
    signal?.throwIfAborted();
    // The server breaks the connection if it fails midway.
    if (begun) throw new UnreachableError("the download is cut short, and the server's log may say why", { cause: error });
    throw transport.failure(error);
  } finally {
    clearTimeout(timer);
    stopListening();
    close();
  }
}

/** Yields an answer's whole lines that are not empty, without their line breaks. */
export async function* downloadLines(transport: Transport, path: string, request: Request): AsyncGenerator<string, void> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of download(transport, path, request, lineSilence)) {
    const whole = (rest + decoder.decode(chunk, { stream: true })).split("\n");
    rest = whole.pop() ?? "";
    yield* whole.filter(Boolean);
  }
}
