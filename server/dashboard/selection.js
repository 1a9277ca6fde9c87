// The rows that the reader has ticked. Each search has its own, which outlast paging, Back, and leaving the list.
import { query } from './api.js';
import { selectionButtons } from './bulk.js';
import { h, redraw } from './dom.js';
import { counted, number } from './format.js';

const maxSearches = 20;

// For each search, its ticked actions as they were last seen, by their identity. The latest search comes last.
const searches = new Map();

export const identity = ({ kind, key, id }) => JSON.stringify([kind, key, id]);

function tickedIn(filter) {
  const search = query(filter);
  const ticked = searches.get(search) ?? new Map();
  searches.delete(search);
  searches.set(search, ticked);
  if (searches.size > maxSearches) searches.delete(searches.keys().next().value);
  return ticked;
}

// selectionOf gives the controls for one page of a search: a checkbox for some actions, and the bar of buttons.
export function selectionOf(filter, shown) {
  const ticked = tickedIn(filter);
  const isTicked = (action) => ticked.has(identity(action));
  const here = shown.filter(isTicked);
  for (const action of here) ticked.set(identity(action), action);

  function clear() {
    ticked.clear();
    redraw();
  }

  function checkbox(actions, attributes) {
    function onchange({ target }) {
      for (const action of actions) {
        if (target.checked) ticked.set(identity(action), action);
        else ticked.delete(identity(action));
      }
      redraw();
    }
    return h('input', { ...attributes, type: 'checkbox', checked: actions.every(isTicked), onchange });
  }

  const elsewhere = ticked.size - here.length;
  const bar = ticked.size > 0 && h('div', { class: 'buttons selection', 'data-key': 'selection' },
    h('span', { class: 'soft' },
      `${counted(ticked.size)} selected`, elsewhere > 0 && `, ${number(elsewhere)} not on this page`),
    selectionButtons([...ticked.values()], clear),
    h('button', { 'data-key': 'clear', 'aria-label': 'Clear the selection', onclick: clear }, 'Clear'));
  return { checkbox, bar };
}
