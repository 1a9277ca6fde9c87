// What the list and the key's page say of an action's pause, step, items, window and priority.
import { h } from './dom.js';
import { fact, instant, moment, number, span, userText } from './format.js';

const priorityTones = { high: 'busy', low: 'plain' };

const mark = (name, tone, text) => h('span', { class: `badge mark ${tone}`, 'data-key': name }, text);

export const itemCount = (n) => `${number(n)} ${n === 1 ? 'item' : 'items'}`;

export const priorityBadge = ({ priority }) =>
  priority && mark('priority', priorityTones[priority], `${priority} priority`);

// A pause ends by the clock, with no event, so the server's time decides.
export const isPaused = ({ state, paused_until: until }, now) =>
  state === 'waiting' && Date.parse(until) > Date.parse(now);

const timeLeft = ({ due_at: due, paused_until: until }) => span((Date.parse(due) - Date.parse(until)) / 1000);

export const timingBadges = (action, now) => [
  isPaused(action, now) && mark('countdown', 'warn', 'paused'),
  action.step > 0 && mark('step', 'plain', `step ${action.step} of ${action.steps}`),
  action.items > 0 && mark('digest', 'plain', `digest of ${itemCount(action.items)}`),
  priorityBadge(action),
];

export const windowText = ({ window: hours, tz }) => [userText(hours), ' in ', userText(tz)];

export const timingFacts = (action, now) => [
  isPaused(action, now) && [
    // With a window, the wait depends on the hour of the resume.
    !action.window && fact('Time left', timeLeft(action)),
    fact('Paused until', moment(action.paused_until, now)),
  ],
  action.window && fact('Window', windowText(action)),
  action.asked_at && fact('Moved from', instant(action.asked_at)),
];
