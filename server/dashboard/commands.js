import { post } from './api.js';
import { h } from './dom.js';
import { userText } from './format.js';

const outcomes = {
  cancelled: ['good', 'Cancelled. The handler never started, and never will.'],
  stopping: ['good', 'Stopping. No further attempt follows.'],
  compensating: ['good', 'The undo is on its way.'],
  rescheduled: ['good', 'Rescheduled.'],
  retried: ['good', 'Put back, with fresh attempts.'],
  registered: ['warn', 'There was nothing to cancel. The cancel is remembered.'],
  too_late: ['warn', 'Too late: the action has fired.'],
  duplicate: ['warn', 'Not moved: another action of this key has that fire time.'],
  not_compensable: ['warn', 'This action cannot be undone.'],
  not_found: ['warn', 'The action is no longer in a state for that.'],
};

function announce(tone, text) {
  document.dispatchEvent(new CustomEvent('commanded', { detail: { tone, text } }));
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
  const { state } = action;
  const waiting = state === 'waiting';
  const fired = !waiting || Date.parse(action.due_at) <= Date.parse(now);
  const parked = state === 'failed' || state === 'compensation_failed';
  const offers = [
    !fired && {
      command: 'reschedule', label: 'Reschedule', confirm: 'Reschedule',
      explain: 'Its id and payload stay. Its business key follows the new time.',
      fields: () => h('label', {}, h('span', {}, 'New fire time: a delay from now such as 2d, or a time such as ', h('time', {}, `${now.slice(0, 10)}T23:00:00Z`)),
        h('input', { name: 'when', required: true, autocomplete: 'off', placeholder: '30m' })),
      body: (form) => ({ [form.get('when').includes(':') ? 'at' : 'after']: form.get('when').trim() }),
    },
    parked && { command: 'retry', label: 'Retry', confirm: 'Retry now', explain: 'It runs again, with fresh attempts.' },
    action.undoable && state !== 'compensating' && state !== 'compensated' && {
      command: 'compensate', label: 'Compensate', confirm: 'Run the undo', explain: 'Its undo runs, to take back what it did.',
    },
    (waiting || parked || state === 'started' || state === 'retrying') && {
      command: 'cancel', label: 'Cancel', confirm: fired ? 'Cancel by force' : 'Cancel the action',
      explain: fired
        ? `It has fired, so this takes force: a running handler is stopped, and no attempt follows.${action.undoable ? ' Its undo may then run.' : ''}`
        : 'It will never run.',
      fields: () => h('label', {}, 'Reason (optional)', h('input', { name: 'reason', autocomplete: 'off' })),
      body: (form) => ({ force: fired, reason: form.get('reason') }),
    },
  ];
  return offers.filter(Boolean).map((offer) => ({ ...offer, run: () => ask(action, offer) }));
}

function ask({ kind, key, id }, offer) {
  const dialog = document.getElementById('dialog');
  const problem = h('p', { class: 'notice bad', role: 'alert' });
  let sending = false;
  async function submit(event) {
    event.preventDefault();
    if (sending) return;
    sending = true;
    try {
      const { outcome } = await post(`v1/${offer.command}`, { kind, key, id, ...offer.body?.(new FormData(event.target)) });
      dialog.close();
      announce(...outcomes[outcome]);
    } catch (error) {
      if (problem.isConnected && dialog.open) problem.textContent = error.message;
      else announce('bad', error.message);
    } finally {
      sending = false;
    }
  }
  dialog.replaceChildren(h('form', { onsubmit: submit },
    h('h2', { id: 'dialog-title' }, `${offer.label} `, userText(key)),
    h('p', {}, offer.explain),
    offer.fields?.(),
    problem,
    h('div', { class: 'buttons' },
      h('button', { type: 'button', onclick: () => dialog.close() }, 'Back'),
      h('button', { class: 'primary' }, offer.confirm))));
  dialog.showModal();
}
