import { post } from './api.js';
import { announce } from './dialog.js';
import { h } from './dom.js';
import { timeText } from './format.js';

const maxSpared = 5;

export const outcomes = {
  cancelled: ['good', 'Cancelled. The handler never started, and never will.'],
  stopping: ['good', 'Stopping. No further attempt follows.'],
  compensating: ['good', 'The undo is on its way.'],
  rescheduled: ['good', 'Rescheduled.'],
  updated: ['good', 'Updated. No handler sees the old payload.'],
  retried: ['good', 'Put back, with fresh attempts.'],
  registered: ['warn', 'There was nothing to cancel. The cancel is remembered.'],
  too_late: ['warn', 'Too late: the action has fired.'],
  duplicate: ['warn', 'Not moved: another action of this key has that fire time.'],
  not_compensable: ['warn', 'This action cannot be undone.'],
  not_found: ['warn', 'The action is no longer in a state for that.'],
};

const plainAnswer = ({ outcome }) => outcomes[outcome];
const retryAnswer = (done) => ({ outcome }) =>
  ({ retried: done, too_late: ['warn', 'Too late: the deadline of the action has passed.'] })[outcome] ?? outcomes[outcome];

export const reasonField = () => h('label', {}, 'Reason (optional)', h('input', { name: 'reason', autocomplete: 'off' }));

// cancelAnswer adds what a cancel did to the series, and what it left waiting, to the words for its outcome.
export function cancelAnswer({ series_ended: ended, spared }, [tone, text]) {
  const times = spared.slice(0, maxSpared).map((action) => timeText(action.due_at));
  if (spared.length > maxSpared) times.push(`and ${spared.length - maxSpared} more`);
  return [tone, [
    ended && 'The series has ended.',
    text,
    spared.length && `Still waiting: ${spared.length === 1 ? 'the action' : 'the actions'} for ${times.join(', ')}.`,
  ].filter(Boolean).join(' ')];
}

export async function setPaused(kind, paused) {
  try {
    await post(paused ? 'v1/pause' : 'v1/resume', { kind });
    announce('good', paused ? `No action of ${kind} starts until you resume it.` : `${kind} is running again.`);
  } catch (error) {
    announce('bad', error.message);
  }
}

// commandsFor returns the commands that can change an action as it stands.
export function commandsFor(action, now) {
  const { kind, key, id, state, series_id: occurrence } = action;
  const waiting = state === 'waiting';
  const fired = !waiting || Date.parse(action.due_at) <= Date.parse(now);
  const parked = state === 'failed' || state === 'compensation_failed';
  const skip = occurrence && waiting;
  const offers = [
    waiting && !action.encrypted && {
      command: 'update', label: 'Edit', confirm: 'Save the payload',
      explain: occurrence ? 'Only this occurrence gets the new payload.' : 'Its id and fire time stay.',
      fields: () => h('label', {}, 'Payload, as JSON',
        h('textarea', { name: 'payload', class: 'mono', rows: 10, required: true, spellcheck: 'false', autocapitalize: 'off' }, action.payload)),
      body: (form) => ({ payload: form.get('payload') }),
    },
    !fired && {
      command: 'reschedule', label: 'Reschedule', confirm: 'Reschedule',
      explain: 'Its id and payload stay. Its business key follows the new time.',
      fields: () => h('label', {}, h('span', {}, 'New fire time: a delay from now such as 2d, or a time such as ', h('time', {}, `${now.slice(0, 10)}T23:00:00Z`)),
        h('input', { name: 'when', required: true, autocomplete: 'off', placeholder: '30m' })),
      body: (form) => ({ [form.get('when').includes(':') ? 'at' : 'after']: form.get('when').trim() }),
    },
    parked && { command: 'retry', label: 'Retry', confirm: 'Retry now', explain: 'It runs again, with fresh attempts.', answer: retryAnswer(outcomes.retried) },
    (state === 'retrying' || state === 'compensating') && Date.parse(action.next_at) > Date.parse(now) && {
      command: 'retry', label: 'Retry now', title: 'Retry', confirm: 'Retry now', explain: 'Its backoff or snooze ends at once.',
      body: () => ({ now: true }),
      answer: retryAnswer(['good', 'The wait is over, and the next attempt is due.']),
    },
    action.undoable && state !== 'compensating' && state !== 'compensated' && {
      command: 'compensate', label: 'Compensate', confirm: 'Run the undo', explain: 'Its undo runs, to take back what it did.',
    },
    (waiting || parked || state === 'started' || state === 'retrying') && {
      command: 'cancel', label: skip ? 'Skip' : 'Cancel', confirm: `${skip ? 'Skip' : 'Cancel'} ${fired ? 'by force' : skip ? 'the occurrence' : 'the action'}`,
      explain: [
        fired ? 'It has fired, so this takes force: a running handler is stopped, and no attempt follows.' : 'It will never run.',
        fired && action.undoable && ' Its undo may then run.',
        occurrence && ' This does not end its series.',
      ],
      fields: reasonField,
      body: (form) => ({ force: fired, reason: form.get('reason') }),
      answer: (result) => cancelAnswer(result, skip && result.outcome === 'cancelled' ? ['good', 'Skipped. The occurrence never starts.'] : plainAnswer(result)),
    },
  ];
  return offers.filter(Boolean).map((offer) => ({ target: { kind, key, id }, answer: plainAnswer, ...offer }));
}
