// The range of fire times in a search. An address holds each end as the API takes it: an instant, or a word such as "today".
import { h } from './dom.js';
import { parseTime, showsLocal, timeText, zoneName } from './time.js';

const ends = ['due_from', 'due_to'];
const isDay = (text = '') => /^(yesterday|today|tomorrow)\b/i.test(text);
const isInstant = (text) => /^\d{4}-\d\d-\d\dT.*Z$/.test(text) && !Number.isNaN(Date.parse(text));

// The text names its zone, so that it means the same after the reader has chosen another.
const endText = (end) => (isInstant(end) ? `${timeText(end)}${showsLocal() ? '' : ' UTC'}` : end);

// dueFilter reads a day in the zone that the page shows, unless the address names one.
export const dueFilter = ({ due_from, due_to, tz }) =>
  ({ due_from, due_to, tz: tz || (isDay(due_from) || isDay(due_to) ? zoneName() : undefined) });

// dueText is empty for a filter with no range.
export function dueText({ due_from: from, due_to: to, tz }) {
  if (!from && !to) return '';
  const range = from === to ? [endText(from)] : [from && `from ${endText(from)}`, to && `through ${endText(to)}`];
  return ['due', ...range, tz && `(${tz})`].filter(Boolean).join(' ');
}

export function dueNote(filter) {
  const text = dueText(filter);
  return text && h('p', { class: 'about due-note soft', 'data-key': 'due' }, `Only actions that are ${text}.`);
}

// showDue fills in the form's range, or takes it away from a page that has none.
export function showDue(form, parameters, offered) {
  const fields = form.elements.due;
  fields.hidden = fields.disabled = !offered;
  for (const name of ends) {
    form.elements[name].value = endText(parameters[name] ?? '');
    form.elements[name].setCustomValidity('');
  }
}

// enteredDue returns the range as an address holds it. If an end is no time, its field says so, and the result is null.
export function enteredDue(form, now) {
  const range = {};
  for (const name of form.elements.due.disabled ? [] : ends) {
    const field = form.elements[name];
    const text = field.value.trim();
    try {
      range[name] = !text || text === 'now' || isDay(text) ? text : parseTime(text, now);
    } catch (error) {
      field.setCustomValidity(`${error.message} A day such as today, or tomorrow 12:00, will do too.`);
      field.reportValidity();
      return null;
    }
  }
  return range;
}

// watchDue makes the shortcuts work, and takes back a field's refusal once its text changes.
export function watchDue(form) {
  form.elements.due.addEventListener('input', ({ target }) => target.setCustomValidity(''));
  form.elements.due.addEventListener('click', ({ target }) => {
    const day = target.dataset.due;
    if (day === undefined) return;
    showDue(form, { due_from: day, due_to: day }, true);
    form.requestSubmit();
  });
}
