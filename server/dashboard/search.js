import { h } from './dom.js';
import { userText } from './format.js';

// searchTrimmed searches as typed first, since a key may have spaces at its ends. It adds the filter that it used to what it found.
export async function searchTrimmed(filter, search, isEmpty) {
  const found = await search(filter);
  const trimmed = filter.key_prefix?.trim();
  if (!trimmed || trimmed === filter.key_prefix || !isEmpty(found)) return { ...found, filter };
  const second = { ...filter, key_prefix: trimmed };
  return { ...await search(second), filter: second, trimmed };
}

export const trimNote = (trimmed) => trimmed && h('p', { class: 'trimmed soft', 'data-key': 'trimmed' },
  'Nothing matches as typed, so this is the search for ', h('b', {}, userText(trimmed)), ', without the spaces around it.');
