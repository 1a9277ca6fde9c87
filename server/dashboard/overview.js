import { base, get } from './api.js';
import { attention, troubleFirst } from './attention.js';
import { lastHour } from './charts.js';
import { clusterCard } from './cluster.js';
import { h } from './dom.js';
import { catchingUp, empty, link } from './format.js';
import { reaches } from './grant.js';
import { kindList } from './kinds.js';
import { hasFailedRows, loadFailedRows, outboxCard } from './outbox.js';
import { sourcesCard } from './sources.js';
import { subscriptionsCard } from './subscriptions.js';

// A server with no kinds of its own handles this one, by logging its actions.
const demoKind = 'unless-demo';

// The rows are asked for only once the stats have counted some.
let wantsFailedRows = false;

export const overview = {
  title: ({ kind }) => (kind ? `Overview of ${kind}` : 'Overview'),
  takes: ['kind'],
  // The rest of the page is of use without the chart.
  load: ({ kind }) => Promise.all([get('v1/stats/history', { kind }).catch((error) => ({ error })), wantsFailedRows && loadFailedRows()]),
  render({ kind }, stats, [history, failedRows]) {
    wantsFailedRows = !kind && hasFailedRows(stats.outbox);
    const kinds = troubleFirst(stats.kinds.filter((figures) => !kind || figures.kind === kind));
    const allKinds = kind && h('p', { class: 'about' }, h('a', { href: link('/') }, 'Show all kinds'));
    if (kind && !reaches(kind)) return [allKinds, empty('Your token may not see this kind')];
    if (!kinds.length && stats.catching_up) return [attention(stats.troubles, kinds, true), catchingUp()];
    if (!kinds.length && kind) return [allKinds, empty('There is no such kind', h('p', {}, 'It has no action on record, and no process handles it.'))];
    // A kind that is configured, handled or paused is listed before it has any action.
    const unused = !kind && !stats.catching_up && !kinds.some(({ counts }) => Object.values(counts).some(Boolean));
    const sources = (stats.sources ?? []).filter((source) => !kind || source.kind === kind);
    return [
      allKinds,
      attention(stats.troubles, kinds, stats.catching_up),
      unused ? firstSteps(kinds) : lastHour(history),
      kinds.length > 0 && kindList(kinds, stats.catching_up),
      sources.length > 0 && sourcesCard(sources, stats.now),
      !kind && stats.outbox && outboxCard(stats.outbox, failedRows),
      !kind && stats.subscriptions && subscriptionsCard(stats.subscriptions),
      !kind && stats.cluster && clusterCard(stats.cluster),
    ];
  },
};

// firstSteps only suggests a kind whose action will really run.
function firstSteps(kinds) {
  const running = kinds.filter(({ handled, paused }) => handled && !paused).map(({ kind }) => kind);
  const kind = running.includes(demoKind) ? demoKind : running[0];
  if (!kind) {
    return empty('Nothing is scheduled yet',
      h('p', {}, 'No kind is being handled, so an action would only wait. Start a worker, resume a paused kind, or give the server a target by starting it with a flag such as this:'),
      h('pre', { tabindex: 0 }, '--webhook expire=http://127.0.0.1:8080/expire'));
  }
  return empty('Nothing is scheduled yet',
    h('p', {}, `This schedules an action that fires in five seconds. ${kind === demoKind ? 'The server handles it by writing a line to its log.' : `The real handler of ${kind} gets it.`}`),
    h('pre', { tabindex: 0 }, `unless schedule ${kind} first --after 5s --server ${base.replace(/\/$/, '')}`),
    h('p', {}, 'Or over HTTP, from any language:'),
    h('pre', { tabindex: 0 }, `curl ${base}v1/schedule \\\n  -d '{"kind": "${kind}", "key": "first", "after": "5s"}'`),
    h('p', { class: 'soft' }, 'If you signed in with a token, put it in ', h('code', {}, 'UNLESS_TOKEN'), ', or give curl ', h('code', {}, '-u :TOKEN'), '.'));
}
