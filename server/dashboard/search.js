import { h } from './dom.js';
import { userText } from './format.js';

const pasted = ['key_prefix', 'tag', 'tenant'];
const trim = (text) => text.replace(/^[\s\p{Cf}]+|[\s\p{Cf}]+$/gu, '');

// searchTrimmed searches as typed first, since a key, a tag or a tenant may have spaces at its ends. It adds the filter that it used to what it found.
export async function searchTrimmed(filter, search, isEmpty) {
  const padded = pasted.filter((name) => filter[name] && trim(filter[name]) && trim(filter[name]) !== filter[name]);
  let names = padded;
  try {
    const found = await search(filter);
    if (!padded.length || !isEmpty(found)) return { ...found, filter };
  } catch (error) {
    // The server refuses a tag or a tenant that it knows only without the spaces.
    if (!padded.includes(error.field)) throw error;
    names = [error.field];
  }
  const changes = names.map((name) => [name, trim(filter[name])]);
  const second = await searchTrimmed({ ...filter, ...Object.fromEntries(changes) }, search, isEmpty);
  return { ...second, trimmed: [...changes.map(([, text]) => text), ...second.trimmed ?? []] };
}

export const trimNote = (trimmed) => trimmed && h('p', { class: 'trimmed soft', 'data-key': 'trimmed' },
  'Nothing matches as typed, so this is the search for ', h('b', {}, userText(trimmed.join(', '))), ', without the spaces around it.');
