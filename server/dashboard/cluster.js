import { conditionBadge } from './attention.js';
import { h } from './dom.js';

const tones = { current: 'good', behind: 'warn', unreachable: 'bad' };

export function clusterCard({ summary, nodes }) {
  return h('section', { class: 'card cluster', 'data-key': 'the cluster', 'aria-label': 'Cluster' },
    h('h2', {}, 'Cluster'),
    h('p', {}, summary),
    h('ul', {}, nodes.map(nodeRow)));
}

function nodeRow({ name, state, leads }) {
  return h('li', { 'data-key': name },
    h('strong', {}, name),
    conditionBadge({ label: state, tone: tones[state] }),
    h('span', { class: 'soft' }, `leads ${leads} ${leads === 1 ? 'shard' : 'shards'}`));
}
