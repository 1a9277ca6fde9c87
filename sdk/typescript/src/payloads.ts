/** Stands for a stored payload that this process cannot parse. */
export class UnreadablePayload extends Error {
  override name = "UnreadablePayload";
}

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}:,]/g;

/** Returns an answer with an index in the place of each payload or output, and the text of those. */
export function takeOutPayloads(answer: string): { rest: string; payloads: string[] } {
  const payloads: string[] = [];
  let rest = "";
  let position = 0;
  for (const [start, end] of payloadSpans(answer)) {
    rest += answer.slice(position, start) + String(payloads.length);
    payloads.push(answer.slice(start, end));
    position = end;
  }
  return { rest: rest + answer.slice(position), payloads };
}

function* payloadSpans(answer: string): Generator<[start: number, end: number], void> {
  let previous = "";
  let start: number | undefined;
  let depth = 0;
  for (const { 0: text, index } of answer.matchAll(token)) {
    if (start === undefined) {
      if (text === ":" && (previous === '"payload"' || previous === '"output"')) start = index + 1;
    } else if (depth === 0 && (text === "," || text === "}")) {
      yield [start, index];
      start = undefined;
    } else if (text === "[" || text === "{") {
      depth++;
    } else if (text === "]" || text === "}") {
      depth--;
    }
    previous = text;
  }
}
