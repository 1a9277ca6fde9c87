import { actions } from './actions.js';
import { checkAddress } from './address.js';
import { get } from './api.js';
import { h, show } from './dom.js';
import { enteredDue, showDue, watchDue } from './due.js';
import { empty, link, seriesStates, states, userText, words } from './format.js';
import { grantNote, setCaller } from './grant.js';
import { keyPage } from './key.js';
import { leavePage } from './notice.js';
import { overview } from './overview.js';
import { restorePlace } from './place.js';
import { markFailed, markLive, markLoading } from './pulse.js';
import { seriesList } from './series-list.js';
import { readersZone, setLocal, showsLocal } from './time.js';

const refreshEvery = 2000;
const pages = new Map([['/', overview], ['/actions', actions], ['/series', seriesList], ['/key', keyPage]]);
const noPage = {
  title: () => 'No such page',
  render: () => empty('This link leads nowhere', h('p', {}, 'It may have been cut short. Search for a key above, or ', h('a', { href: '#/' }, 'go to the overview'), '.')),
};
const [heading, zone, search, view, dialog] = ['heading', 'zone', 'search', 'view', 'dialog'].map((id) => document.getElementById(id));

let page;
let query;
let parameters;
// What the page was last drawn from.
let loaded;
let timer;
// Only the latest refresh may draw, however slow an earlier one is.
let latest = 0;

function navigate() {
  const [path, ...rest] = location.hash.slice(1).split('?');
  const previous = page;
  page = pages.get(path || '/') ?? noPage;
  query = new URLSearchParams(rest.join('?'));
  parameters = Object.fromEntries(query);

  document.title = `${page.title(parameters)} · Unless`;
  show(heading, userText(page.title(parameters)));
  heading.classList.toggle('long', heading.textContent.length > 60);
  for (const tab of document.querySelectorAll('[data-page]')) {
    tab.ariaCurrent = pages.get(tab.dataset.page) === page ? 'page' : null;
  }
  dialog.close();
  view.replaceChildren();
  loaded = undefined;
  markLoading();
  search.classList.toggle('short', page === overview);
  search.hidden = page === keyPage;
  for (const name of ['key_prefix', 'tag', 'tenant']) search.elements[name].value = parameters[name] ?? '';
  showDue(search, parameters, page === actions);
  offer(search.elements.state, Object.keys(page === seriesList ? seriesStates : states), parameters.state, words);
  offer(search.elements.kind, [], parameters.kind);
  if (previous && (search.hidden || !search.contains(document.activeElement))) heading.focus();
  refresh();
}

function offer(select, values, chosen = '', label = (value) => value) {
  const all = new Set(['', ...values, chosen]);
  show(select, [...all].map((value) => h('option', { value, 'data-key': value }, value ? label(value) : 'Any')));
  if (select.value !== chosen) select.value = chosen;
}

async function load() {
  if (page.takes) checkAddress(query, page.takes);
  return page.load?.(parameters);
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const [stats, data] = await Promise.allSettled([get('v1/stats'), load()]);
  if (turn !== latest) return;
  timer = setTimeout(() => document.hidden || refresh(), refreshEvery);

  if (stats.value) setCaller(stats.value);
  // A list or a key's page is of use even while the stats cannot be had.
  if (!data.reason && (stats.value || page !== overview)) {
    loaded = { stats: stats.value ?? { now: new Date().toISOString(), kinds: [] }, data: data.value };
    draw();
    markLive(loaded.stats);
    restorePlace();
  }
  if (data.reason || stats.reason) markFailed(data.reason ?? stats.reason);
}

function draw() {
  if (!loaded) return;
  const focused = view.contains(document.activeElement);
  offer(search.elements.kind, loaded.stats.kinds.map(({ kind }) => kind), search.elements.kind.value);
  show(view, page.render(parameters, loaded.stats, loaded.data), grantNote());
  if (focused && document.activeElement === document.body) heading.focus({ preventScroll: true });
}

search.addEventListener('submit', (event) => {
  event.preventDefault();
  const due = enteredDue(search, loaded?.stats.now ?? new Date().toISOString());
  if (!due) return;
  const href = link(page === seriesList ? '/series' : '/actions', { ...Object.fromEntries(new FormData(search)), ...due });
  // If the address has a password in it, Firefox sends no hashchange for a change of location.hash.
  h('a', { href }).click();
});
watchDue(search);
zone.append(h('option', { value: 'utc' }, 'UTC'), h('option', { value: 'local', selected: showsLocal() }, 'Local'));
zone.title = `Local is ${readersZone}`;
zone.addEventListener('change', () => {
  setLocal(zone.value === 'local');
  draw();
  // "Today" is another range of times now.
  refresh();
});
// The second click of a double click would land on whatever the first one brought up, such as Resume in place of Pause.
document.addEventListener('click', (event) => {
  if (event.detail < 2 || !event.target.closest('button:not([aria-expanded])')) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
document.addEventListener('redraw', draw);
document.addEventListener('commanded', refresh);
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', ({ oldURL }) => {
  leavePage(new URL(oldURL).hash);
  navigate();
});
navigate();
