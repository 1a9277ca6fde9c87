import { h } from './dom.js';
import { instant, timeText, userText, words } from './format.js';
import { supersededText } from './standing.js';
import { enteredTime, timeField, timePreview } from './time-field.js';
import { isPaused } from './timing.js';

const maxSpared = 5;

export const outcomes = {
  cancelled: ['good', 'Cancelled. The handler never started, and never will.'],
  stopping: ['good', 'Stopping. No further attempt follows.'],
  compensating: ['good', 'The undo is on its way.'],
  updated: ['good', 'Updated. No handler sees the old payload.'],
  retried: ['good', 'Put back, with fresh attempts.'],
  registered: ['warn', 'There was nothing to cancel. The cancel is remembered.'],
  too_late: ['warn', 'Too late: the fire time of the action has passed.'],
  conflict: ['warn', 'Nothing was changed, as someone else has just changed the action.'],
  duplicate: ['warn', 'Not moved: another action of this key has that fire time.'],
  not_compensable: ['warn', 'This action cannot be undone.'],
  not_found: ['warn', 'The action is no longer in a state for that.'],
};

const plainAnswer = ({ outcome }) => outcomes[outcome];
const retryAnswer = (done) => ({ outcome, next }) => ({
  retried: next ? ['good', 'Put back, but it cannot run yet.'] : done,
  too_late: ['warn', 'Too late: the deadline of the action has passed.'],
})[outcome] ?? outcomes[outcome];

export const stoppable = ['waiting', 'started', 'retrying', 'failed', 'compensation_failed'];
export const hasFired = ({ state, due_at: due }, now) => state !== 'waiting' || Date.parse(due) <= Date.parse(now);

// forceWarning says what a forced cancel of these actions cannot take back.
export const forceWarning = (actions) => [
  actions.some(({ state }) => state === 'started') && ' A running attempt is told to stop, but its work may be done: a webhook\'s request may have arrived.',
  actions.some(({ undoable }) => undoable) && ' An undo may then run.',
].filter(Boolean).join('');

export const reasonField = () => h('label', {}, 'Reason (optional)', h('input', { name: 'reason', autocomplete: 'off' }));

// cancelAnswer adds what a cancel did to the series, and what it left waiting, to the words for its outcome.
export function cancelAnswer({ series_ended: ended, spared }, [tone, text]) {
  const times = spared.slice(0, maxSpared).map((action) => timeText(action.due_at));
  if (spared.length > maxSpared) times.push(`and ${spared.length - maxSpared} more`);
  return [spared.length ? 'warn' : tone, [
    ended && 'The series has ended.',
    text,
    spared.length && `Still waiting: ${spared.length === 1 ? 'the action' : 'the actions'} for ${times.join(', ')}.`,
  ].filter(Boolean).join(' ')];
}

const superseded = `This action is superseded. ${supersededText}`;
const isPast = (time, now) => Date.parse(time) <= Date.parse(now);

const pastWords = ({ why }) => (why?.cause === 'series_paused'
  ? { warning: 'That time has passed, and the series is paused, so the occurrence would never run. Resume the series first.', consent: 'Leave it out' }
  : { warning: 'That time has passed, so the action would run at once.', consent: 'Run it at once' });

const pastWarning = (form, { warning, consent }) => [
  h('p', { class: 'notice warn' }, warning),
  h('label', { class: 'check' }, h('input', { type: 'checkbox', name: 'at_once', checked: form.has('at_once') }), consent),
];

const stopAnswer = (action) =>
  (action.state === 'started' ? ['warn', `Stopping. No further attempt follows.${forceWarning([action])}`] : ['good', 'Stopped. No further attempt follows.']);

// commandsFor returns the commands that can change an action as it stands.
export function commandsFor(action, now) {
  const { kind, key, id, state, series_id: occurrence } = action;
  const waiting = state === 'waiting';
  const fired = hasFired(action, now);
  const parked = state === 'failed' || state === 'compensation_failed';
  const skip = occurrence && waiting;
  const offers = [
    waiting && !action.encrypted && !action.items && {
      command: 'update', label: 'Edit', confirm: 'Save the payload',
      explain: occurrence ? 'Only this occurrence gets the new payload.' : 'Its id and fire time stay.',
      fields: () => h('label', {}, 'Payload, as JSON',
        h('textarea', { name: 'payload', class: 'mono', rows: 10, required: true, spellcheck: 'false', autocapitalize: 'off' }, action.payload)),
      body: (form) => ({ payload: form.get('payload'), if_version: action.version }),
    },
    !fired && {
      command: 'reschedule', label: 'Reschedule', confirm: 'Reschedule',
      explain: [
        'Its id and payload stay. Its business key follows the new time.',
        action.window && ' A time outside its window moves to the next opening.',
        isPaused(action, now) && ' This ends its pause.',
      ],
      fields: () => timeField(`New fire time: a delay from now, or a time such as ${timeText(action.due_at)}`, action.due_at),
      preview: (form, present) => timePreview(form, present, (time) => isPast(time, present) && pastWarning(form, pastWords(action))),
      body(form, present) {
        const at = enteredTime(form, present);
        if (isPast(at, present) && !form.has('at_once')) throw new Error(`Not moved. Give a later time, or tick "${pastWords(action).consent}".`);
        return { at, if_version: action.version };
      },
      answer: (result) => (result.outcome === 'rescheduled' ? ['good', `Rescheduled for ${timeText(result.action.due_at)}.`] : plainAnswer(result)),
    },
    parked && {
      command: 'retry', label: 'Retry', confirm: action.superseded ? 'Retry anyway' : 'Retry now', warning: action.superseded && superseded,
      explain: `${state === 'failed' ? 'It' : 'Its undo'} runs again, with fresh attempts.`,
      body: () => ({ force: Boolean(action.superseded) }),
      invite: action.superseded ? 'Retry it anyway…' : 'Retry as it is now…',
      answer(result) {
        if (result.outcome !== 'superseded') return retryAnswer(outcomes.retried)(result);
        const anyway = commandsFor({ ...action, superseded: true }, now).find(({ command }) => command === 'retry');
        return ['warn', `Not retried. ${superseded}`, anyway];
      },
    },
    (state === 'retrying' || state === 'compensating') && Date.parse(action.next_at) > Date.parse(now) && {
      command: 'retry', label: 'Retry now', title: 'Retry', confirm: 'Retry now', explain: 'Its backoff or snooze ends at once, and so does any Retry-After of its tenant or kind.',
      body: () => ({ now: true }),
      answer: retryAnswer(['good', 'The wait is over, and the next attempt is due.']),
    },
    action.undoable && state !== 'compensating' && state !== 'compensated' && {
      command: 'compensate', label: 'Compensate', confirm: 'Run the undo', explain: 'Its undo runs, to take back what it did.',
    },
    stoppable.includes(state) && {
      command: 'cancel', label: skip ? 'Skip' : 'Cancel', confirm: `${skip ? 'Skip' : 'Cancel'} ${fired ? 'by force' : skip ? 'the occurrence' : 'the action'}`,
      explain: [
        fired ? `Its fire time has passed, so this takes force. No attempt follows.${forceWarning([action])}` : 'It will never run.',
        occurrence && ' This does not end its series.',
        action.steps > 1 && ' The other steps of its sequence are left alone.',
        action.items > 1 && ' That goes for all its items.',
      ],
      fields: reasonField,
      body: (form) => ({ force: fired, reason: form.get('reason') }),
      invite: fired ? 'Stop it by force…' : `${skip ? 'Skip' : 'Cancel'} the one for ${timeText(action.due_at)}…`,
      answer(result) {
        // The next occurrence and the other steps are meant to wait, so they are no cause for a warning.
        const isMeant = (other) => (occurrence ? other.series_id === occurrence : action.step > 0 && other.step > 0);
        const spared = result.spared.filter((other) => !isMeant(other));
        if (skip && result.outcome === 'cancelled') return cancelAnswer({ ...result, spared }, ['good', 'Skipped. The occurrence never starts.']);
        return cancelAnswer({ ...result, spared }, result.outcome === 'stopping' ? stopAnswer(result.actions[0].action) : plainAnswer(result));
      },
    },
  ];
  const about = [`The ${words(state)} ${occurrence ? 'occurrence' : 'action'} of ${kind} for `, instant(action.due_at), ', with the id ', userText(id), '.'];
  return offers.filter(Boolean).map((offer) =>
    ({ target: { kind, key, id }, now, about, invite: `${offer.label} as it is now…`, answer: plainAnswer, ...offer }));
}
