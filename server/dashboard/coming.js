// The coming times of a series, as the server lists them, and the skips of those.

import { stoppable } from './commands.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { instant, moment, number, timeText } from './format.js';
import { offersFor } from './recheck.js';
import { enteredTime, timeField, timePreview } from './time-field.js';

export const byForce = 'It can still be stopped, by force, with the button on its card.';

const canBeSkipped = ({ skipped, overdue }) => !skipped && !overdue;

// skipNextButton also takes a typed time, so it is there when no time is listed, as during a pause.
export function skipNextButton({ series, coming = [] }, now) {
  const next = coming.find(canBeSkipped);
  return commandButton({ ...skipOffer(series, next?.due_at, now), label: next ? 'Skip next' : 'Skip a time' });
}

export function comingTimes(timeline, now) {
  const { coming = [], more_overdue: moreOverdue, stray_skips: strays = [] } = timeline;
  const rows = coming.map((time) => row(time, timeline, now));
  if (moreOverdue) {
    const more = h('li', { class: 'soft', 'data-key': 'more' }, `and ${number(moreOverdue)} more overdue`);
    rows.splice(coming.findLastIndex(({ overdue }) => overdue) + 1, 0, more);
  }
  return [
    rows.length > 0 && [h('h3', {}, 'Coming times'), h('ol', { class: 'times' }, rows)],
    strays.length > 0 && h('p', { class: 'soft', 'data-key': 'strays' },
      'These skips match no occurrence, and are kept for a series that is declared later: ',
      strays.map((time, i) => [i > 0 && ', ', instant(time)]), '.'),
  ];
}

function row(time, timeline, now) {
  const { due_at: due, moved_from: from } = time;
  return h('li', { 'data-key': from ? `${due} from ${from}` : due },
    moment(due, now),
    from && h('span', { class: 'soft', 'data-key': 'moved' }, `moved from ${timeText(from)}`),
    time.overdue && h('span', { class: 'badge warn', 'data-key': 'overdue' }, 'overdue'),
    time.skipped && h('span', { class: 'badge plain', 'data-key': 'skipped' }, 'skipped'),
    canBeSkipped(time) && commandButton({ ...rowOffer(time, timeline, now), name: `Skip ${timeText(due)}` }));
}

// A moved occurrence is named by its id, since another may be due in the same second.
function rowOffer(time, timeline, now) {
  const moved = time.moved_from && timeline.actions.find(({ id }) => id === time.action_id);
  if (!moved) return skipOffer(timeline.series, time.due_at, now);
  return offersFor(moved, timeline, now).find(({ command }) => command === 'cancel');
}

// A skip always names its time, so that it cannot hit a later occurrence than the one that the dialog showed.
const skipOffer = ({ kind, key }, time, now) => ({
  target: { kind, key }, now, command: 'skip', label: 'Skip', title: 'Skip an occurrence of', confirm: 'Skip the occurrence',
  explain: 'It will never run, and a skip cannot be taken back. The series goes on.',
  fields: () => timeField('Fire time of the occurrence', time ?? now, time && timeText(time)),
  preview: timePreview,
  body: (form) => ({ at: time && form.get('when') === timeText(time) ? time : enteredTime(form, now) }),
  answer: skipAnswer,
});

function skipAnswer({ outcome, at, action }) {
  const time = timeText(action?.due_at ?? at);
  if (outcome === 'cancelled') return ['good', `Skipped. The occurrence at ${time} never starts.`];
  if (outcome === 'not_found') return ['warn', `Nothing was skipped, as the series has no occurrence at ${time}.`];
  const state = action && action.state !== 'waiting' ? 'has fired' : 'was already due';
  return ['warn', `Too late: the occurrence at ${time} ${state}.${stoppable.includes(action?.state) ? ` ${byForce}` : ''}`];
}
