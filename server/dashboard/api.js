// The page's own address, less any password in it, which fetch would refuse.
export const base = new URL('.', location.origin + location.pathname).href;

export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();

async function request(path, options) {
  let response;
  try {
    response = await fetch(base + path, { ...options, signal: AbortSignal.timeout(45_000) });
  } catch {
    throw new Error('The server does not answer.');
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (problem.code === 'forbidden') problem.detail = `This is not allowed: ${problem.detail}.`;
  throw Object.assign(new Error(problem.detail ?? `The server answered ${response.status}.`), { code: problem.code });
}

export const get = async (path, parameters = {}) => (await request(`${path}?${query(parameters)}`)).json();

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
  return (await request(path, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body })).json();
}

// getTimeline gives each payload as its own text: JSON.parse would round large numbers.
export async function getTimeline(kind, key) {
  const text = await (await request(`v1/timeline?${query({ kind, key })}`)).text();
  const timeline = JSON.parse(text);
  // The path has the present field or index of each object or array that is open.
  const path = [];
  let start = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*":?|[[\]{},]/g)) {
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
      if (token !== ',') path.pop();
      else if (typeof path[last] === 'number') path[last]++;
    }
  }
  return timeline;
}
