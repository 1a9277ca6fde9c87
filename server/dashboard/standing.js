// What the list and the key's page both say of an action as it stands.
import { h } from './dom.js';
import { instant, moment } from './format.js';
import { isPaused } from './timing.js';

const unresolved = ['retrying', 'failed', 'compensating', 'compensation_failed'];

// An action keeps its last error after a later attempt has begun or succeeded.
export const currentError = ({ state, last_error: error }) => Boolean(error) && unresolved.includes(state);

export function fireTime(action, now) {
  const { state, due_at: due } = action;
  if (isPaused(action, now)) return [instant(due), ' ', h('span', { class: 'soft distance' }, 'unless resumed')];
  // A cancelled action never fires, so there is nothing to count down to.
  return state === 'cancelled' ? instant(due) : moment(due, now);
}

export const nextAttempt = ({ next_at: next }, now) => next
  && h('div', { class: 'next-attempt', 'data-key': 'next' }, h('span', { class: 'soft' }, 'Next attempt '), moment(next, now));

export const supersededText = 'A later action of this key has started in its place. A retry would deliver this older payload after the newer one.';

export const supersededBadge = ({ superseded }) =>
  superseded && h('span', { class: 'badge warn superseded', 'data-key': 'superseded', title: supersededText }, 'superseded');

export const sealedBadge = ({ sealed }) => sealed && h('span', { class: 'badge plain', 'data-key': 'sealed' }, 'sealed');

// A program that declares its series at each start undoes a cancel that has no seal.
export const comesBack = ({ redeclared, sealed, until }, now) =>
  Boolean(redeclared) && !sealed && !(Date.parse(until) < Date.parse(now));
