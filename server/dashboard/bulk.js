// The buttons and the dialog of the commands that reach many actions. The server counts, and carries them out.
import { count, run } from './bulk-run.js';
import { reasonField, stoppable } from './commands.js';
import { askWhenReady } from './dialog.js';
import { h } from './dom.js';
import { dueText } from './due.js';
import { counted, number, userText, words } from './format.js';
import { may } from './grant.js';

const maxNamed = 5;
const confirmation = 'cancel all';

const checkbox = (name, label, checked) =>
  h('label', { class: 'check' }, h('input', { type: 'checkbox', name, checked }), label);

// A command is offered for its states. Its force is offered if the count has one of the causes that force overcomes.
const retry = {
  name: 'retry',
  label: 'Retry',
  labelForAll: 'Retry all',
  request: { command: 'retry' },
  states: ['failed', 'compensation_failed'],
  explain: 'Each runs again, with fresh attempts. If it was the undo that failed, the undo runs again.',
  force: {
    overcomes: ['superseded'],
    field: () => checkbox('leave_out', 'Leave out what is superseded', true),
    isChosen: (form) => !form.has('leave_out'),
    warning: 'The retry of a superseded action delivers its older payload after the newer one.',
  },
};

const retryNow = {
  name: 'retry-now',
  label: 'Retry now',
  labelForAll: 'Retry all now',
  request: { command: 'retry', now: true },
  states: ['retrying', 'compensating'],
  explain: 'Each runs at once, without waiting for its backoff or snooze. '
    + 'Any Retry-After of its kind or tenant ends too, which releases the other actions that it held.',
};

const cancel = {
  name: 'cancel',
  label: 'Cancel',
  labelForAll: 'Cancel all',
  request: { command: 'cancel' },
  states: stoppable,
  explain: 'It cannot be taken back.',
  fields: reasonField,
  force: {
    overcomes: ['needs_force', 'parked'],
    field: () => checkbox('force', 'Also stop those that have fired, by force'),
    isChosen: (form) => form.has('force'),
    warning: 'No further attempt follows. One that is running is told to stop, but its work may be done, '
      + 'and an undo may then run.',
  },
};

const commands = [retry, retryNow, cancel];

// A target has the request's filter or actions, the words for them, and what to call once the command is given.
const button = (command, label, name, target) => may('schedule') && h('button', {
  'data-key': command.name,
  'data-bulk': command.name,
  'aria-label': name,
  onclick: () => askWhenReady('Counting', (wanted) => offerOf(command, target, wanted)),
}, label);

// selectionButtons offers each command that fits one of the actions.
export function selectionButtons(actions, onStart) {
  const named = actions.slice(0, maxNamed).map(({ key }, i) => [i > 0 && ', ', h('b', {}, userText(key))]);
  const others = actions.length - named.length;
  const target = {
    request: { actions: actions.map(({ kind, key, id }) => ({ kind, key, id })) },
    scope: ['This is for your selection: ', named, others > 0 && ` and ${number(others)} more`, '.'],
    onStart,
  };
  return commands
    .filter((command) => actions.some(({ state }) => command.states.includes(state)))
    .map((command) => button(command, command.label, `${command.label} the selection`, target));
}

// matchButtons offers each command that fits one of the states, for all that the filter finds.
// An error is the text of the filter's group.
export const matchButtons = (filter, states, error) => commands.flatMap((command) => {
  const fitting = command.states.filter((state) => states.includes(state));
  if (!fitting.length) return [];
  // A cancel takes the filter as it is, since a state would spare the series that have no waiting occurrence.
  const target = matching(command === cancel ? filter : { ...filter, state: fitting.join(',') }, error);
  if (error !== undefined) return button(command, command.label, `${command.label} all with this error`, target);
  return button(command, command.labelForAll, `${command.labelForAll} that match`, target);
});

export const cancelAllButton = (filter) => button(cancel, cancel.labelForAll, undefined, matching(filter));

function matching(filter, error) {
  const given = Object.fromEntries(Object.entries(filter).filter(([, value]) => value));
  return { request: { filter: { ...given, state: given.state?.split(',') } }, scope: describe(filter, error) };
}

function describe(filter, error) {
  const conditions = Object.entries({
    'the kind': filter.kind,
    'a key that begins with': filter.key_prefix,
    'the tag': filter.tag,
    'the tenant': filter.tenant,
    'an error like': error,
  }).filter(([, value]) => value);
  const due = dueText(filter);
  return [
    'This is for everything',
    filter.state && ` that is ${words(filter.state).replaceAll(',', ' or ')}`,
    conditions.length === 0 && ', of every kind and tenant',
    conditions.map(([name, value], i) => [i ? ' and ' : ' with ', name, ' ', h('b', {}, userText(value))]),
    due && [', ', due],
    filter.error && !error && ', in the chosen group of errors',
    '.',
  ];
}

// offerOf counts with force and without it, so that the dialog can show either at once.
async function offerOf(command, target, wanted) {
  const request = { ...command.request, ...target.request };
  const plain = await count(request, wanted);
  const forceHelps = plain.causes.some(({ cause }) => command.force?.overcomes.includes(cause));
  if (!changes(plain) && !forceHelps) return nothingToDo(command, target, plain, wanted);
  const forced = forceHelps && await count({ ...request, force: true }, wanted);
  const isForced = (form) => forceHelps && command.force.isChosen(form);
  const chosen = (form) => (isForced(form) ? forced : plain);
  return {
    label: command.label,
    explain: [target.scope, ' ', command.explain],
    fields: () => [command.fields?.(), forceHelps && command.force.field(), plain.needs_all && confirmationField()],
    preview: (form) => [
      forecast(chosen(form)),
      isForced(form) && h('p', { class: 'notice warn' }, command.force.warning),
    ],
    confirm: (form) => `${command.label}: ${reach(chosen(form))}`,
    start(form) {
      const counts = chosen(form);
      if (!changes(counts)) throw new Error('With these choices, nothing would change.');
      if (counts.needs_all && form.get('confirmation').trim().toLowerCase() !== confirmation) {
        throw new Error(`Type "${confirmation}" to confirm. Nothing was cancelled.`);
      }
      target.onStart?.();
      run(command.label, {
        ...request,
        as_of: counts.as_of,
        all: counts.needs_all,
        force: isForced(form),
        reason: form.get('reason') || undefined,
      });
    },
  };
}

async function nothingToDo(command, target, counts, wanted) {
  const causes = counts.causes.map(({ text }) => text).join(' ');
  const wayOut = !causes && command === retry && await pointToRetryNow(target.request.filter, wanted);
  return {
    label: `Nothing to ${command.label.toLowerCase()}`,
    explain: target.scope,
    warning: causes || wayOut || 'Nothing that matches is in a state for that.',
  };
}

async function pointToRetryNow(filter, wanted) {
  if (!filter) return '';
  const { retried } = await count({ ...retryNow.request, filter: { ...filter, state: ['retrying'] } }, wanted);
  if (!retried) return '';
  return `None has failed, but ${counted(retried)} ${retried === 1 ? 'is' : 'are'} retrying. `
    + `Choose "${retryNow.labelForAll}" to end the wait for the next attempt.`;
}

const confirmationField = () => h('label', {},
  h('span', {}, 'This names no kind, tag, tenant or key. To confirm, type ', h('b', {}, confirmation)),
  h('input', { name: 'confirmation', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' }));

const actionsOf = ({ cancelled, stopped, retried }) => cancelled + stopped + retried;
const changes = (counts) => actionsOf(counts) + counts.ended > 0;

function reach(counts) {
  const actions = counted(actionsOf(counts));
  return counts.ended ? `${actions} and ${number(counts.ended)} series` : actions;
}

function forecast({ cancelled, skipped, stopped, ended, retried, left, causes }) {
  const skips = skipped === 1 ? 'is an occurrence, whose series goes on' : 'are occurrences, whose series go on';
  return h('ul', { class: 'forecast' },
    cancelled > 0 && h('li', {},
      h('b', {}, counted(cancelled)), ' will be cancelled.', skipped > 0 && ` ${number(skipped)} of them ${skips}.`),
    stopped > 0 && h('li', {}, h('b', {}, counted(stopped)), ' will be stopped.'),
    ended > 0 && h('li', {}, h('b', {}, `${number(ended)} series`), ' will be ended.'),
    retried > 0 && h('li', {}, h('b', {}, counted(retried)), ' will be retried.'),
    left > 0 && h('li', {}, h('b', {}, number(left)), ' will be left. ', causes.map(({ text }) => text).join(' ')));
}
