import { counted, matching, maxActions, runAll } from './bulk-run.js';
import { forceWarning, hasFired, reasonField, stoppable } from './commands.js';
import { ask, askWhenReady } from './dialog.js';
import { h } from './dom.js';
import { number, userText, words } from './format.js';

const deadlinePassed = 'An action whose deadline has passed cannot be retried.';

const commands = [
  {
    name: 'retry', label: 'Retry', command: 'retry', states: ['failed', 'compensation_failed'], tooLate: deadlinePassed,
    explain: () => 'Each runs again, with fresh attempts. If it was the undo that failed, the undo runs again.',
    // Force goes only to those that the dialog warned of. The server refuses one that has been superseded since.
    body: (action, form) => ({ force: Boolean(action.superseded) && !form.has('leave_out') }),
  },
  {
    name: 'retry-now', label: 'Retry now', command: 'retry', states: ['retrying', 'compensating'], tooLate: deadlinePassed,
    explain: () => 'The backoff or snooze of each ends at once.',
    body: () => ({ now: true }),
  },
  {
    name: 'cancel', label: 'Cancel', command: 'cancel', states: stoppable, fields: reasonField,
    tooLate: 'Those that were too late fell due after the count. Cancel again to stop them by force.',
    explain(actions, now) {
      const fired = actions.filter((action) => hasFired(action, now));
      return [
        'This cannot be taken back.',
        fired.length > 0 && ` It takes force for ${counted(fired.length)} past the fire time: no attempt follows.`,
        forceWarning(fired),
        actions.some((action) => action.series_id) && ' An occurrence is skipped, and its series goes on.',
      ];
    },
    body: (action, form, now) => ({ force: hasFired(action, now), reason: form.get('reason') }),
  },
];

const button = ({ name, label }, scope, onclick) =>
  h('button', { 'data-key': name, 'data-bulk': name, 'aria-label': `${label} ${scope}`, onclick }, label);

// selectionButtons offers each command that fits one of the actions.
export const selectionButtons = (actions, now) => commands.map((command) => {
  const fitting = actions.filter(({ state }) => command.states.includes(state));
  const others = actions.length - fitting.length;
  const scope = `This is for your selection${others ? `, less ${counted(others)} in another state` : ''}.`;
  return fitting.length > 0 && button(command, 'the selection', () => ask(offerOf(command, fitting, scope, now)));
});

// matchButtons offers each command that fits one of the states, for all that the filter finds. An error is the text of the filter's group.
export function matchButtons(filter, states, now, error) {
  const narrowed = Object.values(filter).some(Boolean);
  return commands.map((command) => {
    const state = command.states.filter((each) => states.includes(each)).join(',');
    // One slip must not cancel the whole namespace.
    if (!state || (command.name === 'cancel' && !narrowed)) return null;
    return button(command, error === undefined ? 'all that match' : 'all with this error', () => askWhenReady('Counting', async (wanted) => {
      const { actions, more } = await matching({ ...filter, state }, wanted);
      return offerOf(command, actions, [
        describe({ ...filter, state }, error),
        more ? ` More than ${number(maxActions)} match. Give the command again for the rest.` : ' What begins to match after this count is left alone.',
      ], now);
    }));
  });
}

function describe({ state, kind, key_prefix: prefix, tag, tenant, error: group }, error) {
  const conditions = Object.entries({ 'the kind': kind, 'a key that begins with': prefix, 'the tag': tag, 'the tenant': tenant, 'an error like': error });
  return [
    `This is for all that are ${words(state).replaceAll(',', ' or ')}`,
    conditions.filter(([, value]) => value).map(([name, value], i) => [i ? ' and ' : ', with ', name, ' ', h('b', {}, userText(value))]),
    group && !error && ', in the chosen group of errors',
    '.',
  ];
}

function offerOf(command, actions, scope, now) {
  if (!actions.length) return { label: `Nothing to ${command.label.toLowerCase()}`, explain: 'No action that matches is in a state for that.' };
  const superseded = command.command === 'retry' ? actions.filter((action) => action.superseded).length : 0;
  const chosen = (form) => (form.has('leave_out') ? actions.filter((action) => !action.superseded) : actions);
  return {
    label: `${command.label}: ${counted(actions.length)}`,
    explain: [scope, ' ', command.explain(actions, now)],
    warning: superseded > 0 && `${counted(superseded)} of these ${superseded === 1 ? 'is' : 'are'} superseded: a later action of the same key has started since. `
      + 'A retry would deliver the older payload after the newer.',
    fields: () => [
      superseded > 0 && h('label', { class: 'check' }, h('input', { type: 'checkbox', name: 'leave_out', checked: true }), 'Leave out what is superseded'),
      command.fields?.(),
    ],
    confirm: (form) => `${command.label}: ${counted(chosen(form).length)}`,
    start(form) {
      runAll({ ...command, title: command.label, body: (action) => command.body(action, form, now) }, actions);
    },
  };
}
