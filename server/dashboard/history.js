import { h } from './dom.js';
import { eventCount, fold, foldedRow } from './fold.js';
import { instant, number, occurrences, rule, userText, words } from './format.js';
import { itemCount, windowText } from './timing.js';

const maxRows = 500;

const meanings = {
  TaskDebounced: 'triggered again before it started',
  TaskUpdated: 'its payload was changed',
  TaskExpedited: 'its wait was cut short',
  TaskPostponed: 'it waits for its window to open',
  SeriesRedeclared: 'declared again with no change',
  SeriesPaused: 'occurrences are left out until it is resumed',
  SeriesResumed: 'occurrences run again',
  SeriesCancelled: 'no later occurrence starts',
  SeriesEnded: 'no further occurrence is to come',
  SkipRecorded: 'a skip',
  TimelineErased: 'the earlier history was removed',
};

// The reasons that the rules give, as opposed to the free text of a cancel.
const causes = new Map(Object.entries({
  deadline: 'given up, as its deadline had passed',
  too_many_failed: 'given up, as the series has too many failed occurrences',
  catch_up: 'a newer occurrence was already due',
  too_many_overdue: 'dropped, as too many occurrences were overdue',
  missed: 'the time to start had passed',
  paused: 'the series was paused',
  skipped: 'skipped on request',
  no_occurrence: 'no occurrence had that time',
  displaced: 'another action has that fire time',
  replaced: 'the series was replaced',
  cancelled: 'the series was cancelled',
  output_too_large: 'its output is not kept, as it was too large',
  output_unreadable: 'its output is not kept, as it could not be read',
  output_not_encrypted: 'its output is not kept, as it could not be encrypted',
  output_no_room: 'its output is not kept, as storage was nearly full',
}));

const moves = new Map(Object.entries({
  resumed: 'its countdown goes on',
  full: 'the digest is full, and so due at once',
}));

export function history(events, names, actions) {
  const dueTimes = new Map(actions.map(({ id, due_at: due }) => [id, due]));
  const rows = fold(events);
  const leftOutCount = eventCount(rows.slice(0, -maxRows));
  return h('section', { class: 'card' },
    h('h2', {}, 'Timeline'),
    leftOutCount > 0 && h('p', { class: 'soft' }, `${number(leftOutCount)} older events are left out. The command "unless show" with the kind and the key prints them all.`),
    h('ol', { class: 'timeline' }, rows.slice(-maxRows).map((event) => (event.folded ? foldedRow(event) :
      h('li', { class: toneOf(event) },
        h('div', { class: 'event-head' }, h('b', {}, event.type), h('span', { class: 'soft' }, instant(event.at))),
        h('div', { class: 'soft' }, detailsOf(event, names, dueTimes.get(event.action_id)).flatMap((detail, i) => (i ? [' · ', detail] : [detail]))),
        event.error && h('div', { class: event.reason === 'snooze' ? 'soft' : 'error' }, userText(event.error)))))));
}

function toneOf({ type }) {
  if (type.endsWith('Failed')) return 'bad';
  if (type.endsWith('Completed')) return 'good';
  if (type.endsWith('Deferred') || /Missed|LeftOut|Pause|Postponed/.test(type)) return 'warn';
  return /Cancel|Abort|Erase|Skip|Ended/.test(type) ? 'plain' : 'calm';
}

function detailsOf(event, names, due) {
  return [
    event.action_id && (names.get(event.action_id) ?? userText(event.action_id)),
    meaningOf(event),
    event.step && `step ${event.step} of ${event.steps}`,
    event.type === 'TaskScheduled' && event.series_id && 'an occurrence',
    event.recurrence && [rule(event.recurrence), event.recurrence.tz && [' in ', userText(event.recurrence.tz)]],
    event.recurrence?.count && `ends after ${occurrences(event.recurrence.count)}`,
    event.type === 'OccurrencesLeftOut' ? leftOut(event) : event.due_at && ['for ', instant(event.due_at)],
    event.window && ['only ', windowText(event)],
    event.priority && `${event.priority} priority`,
    event.mode && `mode ${event.mode}`,
    event.max_wait && `waits at most ${event.max_wait}`,
    event.start_within && `must start within ${event.start_within} of the fire time`,
    event.give_up_after && `gives up ${event.give_up_after} after the fire time`,
    event.attempt && `attempt ${event.attempt}`,
    event.outcome && `answer: ${words(event.outcome)}`,
    stampOf(event, due),
    event.force && 'forced',
    event.seal && 'sealed',
    event.reason && reasonOf(event),
    event.next_at && [event.type === 'TaskScheduled' ? 'starts at ' : 'next at ', instant(event.next_at)],
  ].filter(Boolean);
}

function meaningOf({ type, item, count, reason, for: length }) {
  if (type === 'TaskMissed' && !reason) return causes.get('missed');
  if (type === 'PauseRecorded') return length ? `a pause of at most ${length}` : 'a resume';
  if (type === 'TaskUpdated' && count) return `${itemCount(count)} withdrawn`;
  if (!item) return meanings[type];
  const deed = {
    TaskScheduled: 'added', TaskDebounced: 'added', TaskUpdated: 'withdrawn', TaskCancelled: 'withdrawn',
  }[type];
  return ['item ', userText(item), deed && ` ${deed}`];
}

// It is a cancel's stamp that counts, and not its arrival. So a stamp shows if the two differ, or if it made a cancel too late.
function stampOf({ type, at, issued_at: stamp, outcome, reason, series_id: series }, due) {
  if (!stamp || (type === 'TaskScheduled' && series)) return null;
  const before = (time) => Date.parse(stamp) < Date.parse(time);
  if (outcome === 'too_late') return ['stamped ', instant(stamp), ', not before the fire time'];
  const cancels = type === 'TaskCancelled' || type === 'CompensationRequested' || type === 'TaskStopRequested';
  if (cancels && reason !== 'replaced' && before(due) && Date.parse(at) >= Date.parse(due)) return ['stamped ', instant(stamp), ', before the fire time'];
  return Math.abs(Date.parse(at) - Date.parse(stamp)) >= 1000 && ['stamped ', instant(stamp)];
}

// The count is absent when it is over 1,000.
function leftOut({ due_at: first, through, count }) {
  if (count === 1) return ['the occurrence at ', instant(first), ' does not run'];
  return [`${count ? number(count) : 'over 1,000'} occurrences from `, instant(first), ' to ', instant(through), ' do not run'];
}

function reasonOf({ type, reason, issued_at: stamp, paused_until: until }) {
  if (until) return ['its countdown is paused until ', instant(until)];
  if (type === 'TimelineErased' && reason === 'erase_all') return 'by an erase of a tag or a tenant';
  if (type === 'TaskRescheduled' && moves.has(reason)) return moves.get(reason);
  // An abort with a stamp comes from a cancel.
  const byRules = ['OccurrencesLeftOut', 'SkipRecorded', 'TaskMissed', 'TaskCompleted'].includes(type) || (type === 'TaskAborted' && !stamp);
  return (byRules && causes.get(reason)) || ['reason: ', userText(reason)];
}
