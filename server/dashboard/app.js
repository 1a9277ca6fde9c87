import { actions } from './actions.js';
import { get } from './api.js';
import { h, show } from './dom.js';
import { link, seriesStates, states, userText, words } from './format.js';
import { keyPage } from './key.js';
import { overview } from './overview.js';
import { seriesList } from './series-list.js';

const refreshEvery = 2000;
const pages = new Map([['/', overview], ['/actions', actions], ['/series', seriesList], ['/key', keyPage]]);
const [heading, trouble, notice, pulse, search, view, dialog] =
  ['heading', 'trouble', 'notice', 'pulse', 'search', 'view', 'dialog'].map((id) => document.getElementById(id));

let page;
let parameters;
let timer;
// Only the latest refresh may draw, however slow an earlier one is.
let latest = 0;

function navigate() {
  const [path, ...rest] = location.hash.slice(1).split('?');
  const previous = page;
  page = pages.get(path) ?? overview;
  parameters = Object.fromEntries(new URLSearchParams(rest.join('?')));

  document.title = `${page.title(parameters)} · Unless`;
  show(heading, userText(page.title(parameters)));
  heading.classList.toggle('long', heading.textContent.length > 60);
  for (const tab of document.querySelectorAll('[data-page]')) {
    tab.ariaCurrent = pages.get(tab.dataset.page) === page ? 'page' : null;
  }
  dialog.close();
  notice.textContent = '';
  view.replaceChildren();
  search.hidden = page === keyPage;
  for (const name of ['key_prefix', 'tag', 'tenant']) search.elements[name].value = parameters[name] ?? '';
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

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const [stats, data] = await Promise.allSettled([get('v1/stats'), page.load?.(parameters)]);
  if (turn !== latest) return;
  timer = setTimeout(() => document.hidden || refresh(), refreshEvery);

  // A key's page is of use even while the figures cannot be had.
  const figures = stats.value ?? { now: new Date().toISOString(), kinds: [] };
  const error = data.reason ?? stats.reason;
  show(trouble, error && (error.code === 'forbidden' ? error.message : `${error.message.replace(/\.?$/, '.')} The page keeps trying.`));
  pulse.textContent = error ? 'Not live' : figures.catching_up ? 'Catching up' : 'Live';
  pulse.className = `pulse ${error ? 'bad' : figures.catching_up ? 'warn' : 'good'}`;
  if (data.reason || (stats.reason && !page.load)) return;

  const focused = view.contains(document.activeElement);
  offer(search.elements.kind, figures.kinds.map(({ kind }) => kind), search.elements.kind.value);
  show(view, page.render(parameters, figures, data.value));
  if (focused && document.activeElement === document.body) heading.focus({ preventScroll: true });
}

search.addEventListener('submit', (event) => {
  event.preventDefault();
  location.hash = link(page === seriesList ? '/series' : '/actions', Object.fromEntries(new FormData(search)));
});
document.addEventListener('commanded', ({ detail }) => {
  notice.className = `notice ${detail.tone}`;
  notice.textContent = detail.text;
  refresh();
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
window.addEventListener('hashchange', navigate);
navigate();
