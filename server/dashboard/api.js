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
  throw new Error(problem.detail ?? `The server answered ${response.status}.`);
}

export const get = async (path, parameters = {}) => (await request(`${path}?${query(parameters)}`)).json();

export async function post(path, body) {
  return (await request(path, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) })).json();
}

// getTimeline gives each payload as its own text: JSON.parse would round large numbers.
export async function getTimeline(kind, key) {
  const text = await (await request(`v1/timeline?${query({ kind, key })}`)).text();
  const timeline = JSON.parse(text);
  const actionDepth = 3;
  let depth = 0;
  let index = 0;
  let start = 0;
  for (const token of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*":?|[[\]{}]/g)) {
    if (index === timeline.actions.length) break;
    if (token[0] === '{' || token[0] === '[') {
      depth++;
    } else if (token[0] === '"payload":' && depth === actionDepth) {
      start = token.index + token[0].length;
    } else if ((token[0] === '}' || token[0] === ']') && depth-- === actionDepth) {
      // The payload is an action's last field.
      timeline.actions[index++].payload = start ? text.slice(start, token.index) : '';
      start = 0;
    }
  }
  return timeline;
}
