// The pause and the resume of a key's countdown. Both are for all its waiting actions.
import { post } from './api.js';
import { hasFired } from './commands.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { timeText } from './format.js';
import { may } from './grant.js';
import { withNext } from './next.js';
import { perform } from './notice.js';
import { parseDelay } from './time.js';
import { isPaused } from './timing.js';

// countdownButton is for a key whose single actions still count down. A series has a button of its own.
export function countdownButton({ actions }, now) {
  const counting = actions.filter((action) => !action.series_id && !hasFired(action, now));
  if (!counting.length || !may('schedule')) return null;
  const target = { kind: counting[0].kind, key: counting[0].key };
  if (!counting.some((action) => isPaused(action, now))) return commandButton(pauseOffer(target));
  return h('button', { 'data-key': 'resume', 'data-command': 'resume', onclick: resume(target) }, 'Resume the countdown');
}

function firstFireTime({ actions = [] }) {
  const waiting = actions.filter(({ state }) => state === 'waiting');
  const [first] = waiting.map(({ due_at: due }) => due).sort((a, b) => Date.parse(a) - Date.parse(b));
  if (!first) return '';
  return ` ${waiting.length === 1 ? 'The' : 'The first'} fire time is now ${timeText(first)}.`;
}

const pauseOffer = (target) => ({
  target, command: 'pause', label: 'Pause the countdown', title: 'Pause the countdown of', confirm: 'Pause',
  explain: 'The key\'s waiting actions keep the time that they have left. They go on when you resume, or the pause ends.',
  fields: () => h('label', {}, 'For at most',
    h('input', { name: 'for', required: true, autocomplete: 'off', spellcheck: 'false', placeholder: '15m' })),
  body: (form) => ({ for: parseDelay(form.get('for')) }),
  answer: (result) => ({
    paused: ['good', `Paused.${firstFireTime(result)}`],
    too_late: ['warn', 'Too late: an action of this key had reached its fire time, and is not paused.'],
    registered: ['warn', 'No action was waiting. The pause is remembered.'],
  })[result.outcome] ?? ['warn', 'Nothing was paused.'],
});

const resume = (target) => ({ currentTarget: button }) => perform(button, target.key, async () => {
  const result = await post('v1/resume', target);
  if (result.outcome !== 'resumed') return ['warn', 'No countdown of this key was paused.'];
  return withNext(result, ['good', `Resumed.${firstFireTime(result)}`]);
});
