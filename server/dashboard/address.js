// checkAddress refuses a parameter that the page would overlook: a filter that is dropped widens the list, and the commands on it.
export function checkAddress(query, known) {
  for (const name of query.keys()) {
    if (!known.includes(name)) refuse(`This page has no filter "${name}". It takes ${known.join(', ')}.`);
    if (query.getAll(name).length > 1) refuse(`The filter "${name}" is given twice.`);
  }
}

function refuse(message) {
  throw Object.assign(new Error(message), { code: 'invalid' });
}
