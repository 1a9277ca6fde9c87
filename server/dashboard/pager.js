import { h } from './dom.js';
import { link } from './format.js';

const firstPage = '-';

// A cursor only leads forward, so the address carries those of the pages before, in "trail".
export function pager(path, parameters, nextCursor) {
  const { cursor, trail, ...filter } = parameters;
  const before = trail?.split(' ') ?? [];
  const to = (key, label, target, cursors) => h('a', {
    class: 'button', 'data-key': key, href: link(path, { ...filter, cursor: target === firstPage ? '' : target, trail: cursors.join(' ') }),
  }, label);
  return h('nav', { class: 'buttons', 'aria-label': 'More results' },
    cursor && to('first', 'First page', firstPage, []),
    before.length > 0 && to('previous', 'Previous page', before.at(-1), before.slice(0, -1)),
    nextCursor && to('next', 'Next page', nextCursor, [...before, cursor || firstPage]));
}
