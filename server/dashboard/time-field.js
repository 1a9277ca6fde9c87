import { h } from './dom.js';
import { moment, parseTime, pickerValue, zoneName } from './format.js';
import { pickedText } from './time.js';

// timeField is a text field named "when", with a picker that fills it in. The picker begins at the time near.
export function timeField(label, near, value) {
  const text = h('input', { name: 'when', value, required: true, autocomplete: 'off', spellcheck: 'false', placeholder: '2h 30m' });
  function pick({ target }) {
    if (target.value) text.value = pickedText(target.value, timeOr(text.value, near));
  }
  return [
    h('label', {}, label, text),
    h('label', {}, `Or pick it, in ${zoneName()}`, h('input', { type: 'datetime-local', step: 1, value: pickerValue(near), oninput: pick })),
  ];
}

function timeOr(text, near) {
  try {
    return parseTime(text, near);
  } catch {
    return near;
  }
}

export const enteredTime = (form, now) => parseTime(form.get('when'), now);

// timePreview shows how the entered text is read, and whatever more has to say about that instant. Text that is not yet a time shows nothing.
export function timePreview(form, now, more) {
  let time;
  try {
    time = enteredTime(form, now);
  } catch {
    return null;
  }
  return [h('p', { class: 'preview' }, `In ${zoneName()}, that is `, moment(time, now), '.'), more?.(time)];
}
