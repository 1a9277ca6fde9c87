import { h } from './dom.js';
import { compact, number, timeText } from './format.js';

export function histogram(title, tone, buckets, ifNone) {
  const most = Math.max(0, ...buckets.map((bucket) => bucket.count));
  const column = ({ up_to: upTo, count }, i) => {
    const height = count ? Math.max(3, Math.round((100 * count) / most)) : 0;
    const label = upTo ? `≤${upTo.replace('100ms', '0.1s')}` : `>${buckets[i - 1].up_to}`;
    return h('li', { title: `${label}: ${number(count)}` },
      h('span', { class: 'soft label' }, label),
      h('svg', { 'aria-hidden': 'true' },
        h('rect', { x: '10%', width: '80%', y: `${100 - height}%`, height: `${height}%`, rx: 2 })),
      h('span', { class: count ? 'count' : 'count soft' }, compact(count)));
  };
  return h('figure', { class: `chart ${tone}` },
    h('figcaption', {}, title),
    most ? h('ol', {}, buckets.map(column)) : h('p', { class: 'soft' }, ifNone));
}

// lastHour has a scale for the attempts and one for the backlog, as either can be a thousand times the other.
export function lastHour({ minutes, error, catching_up: behind }) {
  const sum = (name) => (behind ? '–' : number(minutes.reduce((total, minute) => total + minute[name], 0)));
  const known = minutes?.filter(({ backlog }) => backlog !== null);
  return h('section', { class: 'card hour', 'data-key': 'the last hour', 'aria-label': 'The last hour' },
    error ? h('p', { class: 'soft' }, `The last hour cannot be shown. ${error.message}`) : [
      minuteBars(minutes, ['completed', 'failed'], ['Last hour: ', legend('completed', `${sum('completed')} completed`), ' ', legend('failed', `${sum('failed')} failed`)]),
      minuteBars(minutes, ['backlog'], legend('backlog', `Backlog, at most ${known.length ? number(Math.max(...known.map(({ backlog }) => backlog))) : '–'}`))]);
}

const legend = (name, text) => h('span', { class: `legend ${name}` }, text);

// minuteBars stacks the named figures. A minute whose figure is unknown is shaded, so that it does not pass for zero.
function minuteBars(minutes, names, caption) {
  const most = Math.max(1, ...minutes.map((minute) => names.reduce((total, name) => total + minute[name], 0)));
  const width = 100 / minutes.length;
  const column = (minute, i) => {
    let top = 100;
    return h('g', {},
      h('title', {}, `${timeText(minute.at)}: ${names.map((name) => `${name} ${minute[name] === null ? 'unknown' : number(minute[name])}`).join(', ')}`),
      names.filter((name) => minute[name] !== 0).map((name) => {
        const height = minute[name] === null ? 100 : Math.max(3, (96 * minute[name]) / most);
        top -= height;
        return h('rect', { class: minute[name] === null ? 'unknown' : name, x: `${i * width}%`, width: `${0.8 * width}%`, y: `${top}%`, height: `${height}%` });
      }));
  };
  return h('figure', {},
    h('figcaption', {}, caption),
    h('svg', { 'aria-hidden': 'true' }, minutes.map(column)),
    h('div', { class: 'axis soft' }, h('span', {}, '1h ago'), h('span', {}, '30m ago'), h('span', {}, 'now')));
}
