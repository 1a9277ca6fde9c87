// The page's own address, less any password in it, which fetch would refuse.
export const base = new URL('.', location.origin + location.pathname).href;

export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();

// A read that hangs is given up, so that the page can ask again. A command gets as long as the server may take.
const readTimeout = 15_000;
const commandTimeout = 45_000;
// An answer that comes in lines has an empty one every 15 s.
const lineTimeout = 45_000;

// sentence gives the server's phrase a capital and a full stop.
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ :,])/, (first) => first.toUpperCase()).replace(/[.?!]?$/, (end) => end || '.');

const unsure = 'The command may or may not have been carried out, so look before you give it again.';

function explain({ code, detail }, status, isCommand) {
  if (status === 401) return 'You are not signed in, or your token is no longer valid. Reload the page, and give a token as the password, with any user name.';
  if (!detail) return `The server cannot be reached: a proxy answered ${status} in its place.${isCommand ? ` ${unsure}` : ''}`;
  if (code === 'forbidden') return sentence(`This is not allowed: ${detail}`);
  if (code === 'unknown_outcome') return `The broker did not answer in time. ${unsure}`;
  return sentence(detail);
}

const noAnswer = (isCommand) => new Error(`The server does not answer.${isCommand ? ` ${unsure}` : ''}`);

async function refusal(response, isCommand) {
  let problem;
  try {
    problem = response.headers.get('Content-Type')?.includes('json') ? await response.json() : {};
  } catch {
    return noAnswer(isCommand);
  }
  const { code, field } = problem;
  return Object.assign(new Error(explain(problem, response.status, isCommand)), { code, field });
}

// open gives a successful answer, unread. Every error that it throws has sentences for a person as its message.
async function open(path, options, isCommand) {
  const response = await fetch(base + path, options).catch(() => { throw noAnswer(isCommand); });
  if (!response.ok) throw await refusal(response, isCommand);
  return response;
}

async function request(path, options) {
  const isCommand = Boolean(options);
  const signal = AbortSignal.timeout(isCommand ? commandTimeout : readTimeout);
  const response = await open(path, { ...options, signal }, isCommand);
  // The body can break off too.
  return response.text().catch(() => { throw noAnswer(isCommand); });
}

const posting = (body) => ({ method: 'POST', headers: { 'Content-Type': 'application/json' }, body });

export const get = async (path, parameters = {}) => JSON.parse(await request(`${path}?${query(parameters)}`));

// post takes the payload as JSON text, and sends it as it is.
export async function post(path, { payload, ...fields }) {
  let body = JSON.stringify(fields);
  if (payload !== undefined) {
    // Text that is not exactly one value could add fields to the request.
    try {
      JSON.parse(payload);
    } catch (error) {
      throw new Error(`The payload is not JSON: ${error.message}`);
    }
    body = `${body.slice(0, -1)},"payload":${payload}}`;
  }
  return JSON.parse(await request(path, posting(body)));
}

// postForLines yields each line of JSON as it comes. If the answer breaks off, the lines just end.
export async function* postForLines(path, fields) {
  const connection = new AbortController();
  const close = () => connection.abort();
  let timer = setTimeout(close, commandTimeout);
  try {
    const options = { ...posting(JSON.stringify(fields)), signal: connection.signal };
    const response = await open(path, options, !fields.dry_run);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = '';
    for (;;) {
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      if (done) return;
      clearTimeout(timer);
      timer = setTimeout(close, lineTimeout);
      const lines = (rest + value).split('\n');
      rest = lines.pop();
      yield* lines.filter(Boolean).map((line) => JSON.parse(line));
    }
  } finally {
    clearTimeout(timer);
    close();
  }
}

// The strings of a JSON text, with the colon of a name, and the signs that give it its shape.
const tokensOf = (json) => json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*":?|[[\]{},]/g);

// elementsOf gives the text of each element of a JSON array that has at least one.
export function elementsOf(array) {
  const elements = [];
  let depth = 0;
  let start = array.indexOf('[') + 1;
  for (const { 0: token, index } of tokensOf(array)) {
    if (depth === 1 && (token === ',' || token === ']')) {
      elements.push(array.slice(start, index).trim());
      start = index + 1;
    }
    if (token === '[' || token === '{') depth++;
    if (token === ']' || token === '}') depth--;
  }
  return elements;
}

// getTimeline gives each payload and output as its own text: JSON.parse would round large numbers.
export async function getTimeline(kind, key) {
  const text = await request(`v1/timeline?${query({ kind, key })}`);
  const timeline = JSON.parse(text);
  // The path has the present field or index of each object or array that is open.
  const path = [];
  let start = 0;
  for (const { 0: token, index } of tokensOf(text)) {
    const last = path.length - 1;
    if (token === '{' || token === '[') {
      path.push(0);
      continue;
    }
    const owner = (last === 1 && path[0] === '"series":' && timeline.series) || (last === 2 && path[0] === '"actions":' && timeline.actions[path[1]]);
    if (token.endsWith(':')) {
      path[last] = token;
      if (owner) start = index + token.length;
    } else if (token[0] !== '"') {
      if (owner && path[last] === '"payload":') owner.payload = text.slice(start, index);
      if (owner && path[last] === '"output":') owner.output = text.slice(start, index);
      if (token !== ',') path.pop();
      else if (typeof path[last] === 'number') path[last]++;
    }
  }
  return timeline;
}
