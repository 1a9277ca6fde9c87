// The page's own address, less any password in it, which fetch would refuse.
export const base = new URL('.', location.origin + location.pathname).href;

export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();

// A read that hangs is given up, so that the page can ask again. A command gets as long as the server may take.
const readTimeout = 15_000;
const commandTimeout = 45_000;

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

// Every error that request throws has sentences for a person as its message.
async function request(path, options) {
  let response;
  let problem;
  try {
    response = await fetch(base + path, { ...options, signal: AbortSignal.timeout(options ? commandTimeout : readTimeout) });
    // The body can break off too, so it is read here.
    const text = await response.text();
    if (response.ok) return text;
    problem = response.headers.get('Content-Type')?.includes('json') ? JSON.parse(text) : {};
  } catch {
    throw new Error(`The server does not answer.${options ? ` ${unsure}` : ''}`);
  }
  throw Object.assign(new Error(explain(problem, response.status, Boolean(options))), { code: problem.code, field: problem.field });
}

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
  return JSON.parse(await request(path, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body }));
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
