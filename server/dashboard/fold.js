// A run of like events, such as the triggers of a debounce, is shown as its first and its last, with a button for the rest.
import { h, redraw } from './dom.js';
import { number } from './format.js';

const shortestRun = 5;

// The runs that the reader has opened, each by its first event.
const opened = new Set();
addEventListener('hashchange', () => opened.clear());

const likeness = (event) => JSON.stringify([event.type, event.action_id, event.outcome, event.reason, event.error]);

function runsOf(events) {
  const runs = [];
  for (const event of events) {
    const run = runs.at(-1);
    if (run && likeness(run[0]) === likeness(event)) run.push(event);
    else runs.push([event]);
  }
  return runs;
}

// fold returns the events, with { folded, name } in place of the middle of each long run.
export const fold = (events) => runsOf(events).flatMap((run) => {
  const name = run[0].at + likeness(run[0]);
  return run.length < shortestRun || opened.has(name) ? run : [run[0], { folded: run.length - 2, name }, run.at(-1)];
});

export const eventCount = (rows) => rows.reduce((sum, { folded = 1 }) => sum + folded, 0);

export function foldedRow({ folded, name }) {
  function open() {
    opened.add(name);
    redraw();
  }
  return h('li', { class: 'plain folded' }, h('button', { onclick: open }, `Show ${number(folded)} more like these`));
}
