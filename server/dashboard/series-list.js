import { get } from './api.js';
import { cancelAllButton } from './bulk.js';
import { h } from './dom.js';
import { badge, catchingUp, empty, link, moment, occurrences, rule, table, userText, zoneName } from './format.js';
import { labelCommands, labelLinks } from './labels.js';
import { pager } from './pager.js';
import { searchTrimmed, trimNote } from './search.js';
import { sealedBadge } from './standing.js';
import { priorityBadge } from './timing.js';

export const seriesList = {
  title: () => 'Series',
  takes: ['key_prefix', 'kind', 'state', 'tag', 'tenant', 'cursor', 'trail'],
  load: ({ key_prefix, kind, state, tag, tenant, cursor }) => searchTrimmed(
    { key_prefix, kind, state, tag, tenant },
    (filter) => get('v1/series', { ...filter, cursor, limit: 50 }),
    (found) => !found.series.length && !found.next_cursor && !cursor),
  render(parameters, stats, page) {
    const { filter } = page;
    const more = pager('/series', { ...parameters, ...filter }, page.next_cursor);
    if (!page.series.length && page.catching_up) return catchingUp();
    if (!page.series.length) {
      return [labelCommands(filter, cancelAllButton), empty('No series matches',
        h('p', {}, 'A schedule that has a cron rule, an RRULE or an interval repeats, and is listed here. A search matches the beginning of a key.'),
        h('a', { href: link('/series') }, 'Show all series')), more];
    }
    return [trimNote(page.trimmed), labelCommands(filter, cancelAllButton),
      table(['Key', 'Kind', 'State', 'Rule', 'Zone', `Next (${zoneName()})`], page.series.map((series) => row(series, stats.now))), more];
  },
};

function row(series, now) {
  const { kind, key } = series;
  return h('tr', { class: 'series-row', 'data-key': JSON.stringify([kind, key]) },
    h('td', { class: 'key' }, h('a', { href: link('/key', { kind, key }) }, userText(key)), labelLinks(series, '/series')),
    h('td', { class: 'kind' }, kind),
    h('td', { class: 'state' }, badge(series.state), sealedBadge(series), priorityBadge(series)),
    h('td', { class: 'rule' }, rule(series),
      series.count && h('div', { class: 'soft' }, `ends after ${occurrences(series.count)}`)),
    h('td', { class: 'zone' }, series.tz || 'UTC'),
    h('td', { class: 'due' }, series.next_due_at ? moment(series.next_due_at, now) : '–'));
}
