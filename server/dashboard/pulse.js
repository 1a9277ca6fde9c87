import { h, show } from './dom.js';
import { instant } from './format.js';

// Figures count as old after this long without new ones, whether the server refuses or hangs.
const oldAfter = 5500;

const [trouble, pulse] = ['trouble', 'pulse'].map((id) => document.getElementById(id));
let watchdog;
// The server's time of the figures on the page, if it has any.
let shownAt;

function mark(tone, word, ...message) {
  pulse.textContent = word;
  pulse.className = `pulse ${tone}`;
  trouble.className = `notice ${tone}`;
  show(trouble, message);
  document.body.classList.toggle('old', tone === 'bad');
}

const markOld = (cause) => mark('bad', 'Not live',
  shownAt && [h('b', {}, 'These figures are old'), ', from ', instant(shownAt), '. '], cause, ' The page keeps trying.');

function watch() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => markOld('The server is slow to answer.'), oldAfter);
}

export function markLoading() {
  shownAt = undefined;
  mark('plain', 'Loading');
  watch();
}

export function markLive({ now, catching_up: behind, troubles }) {
  // Without its broker, the server answers from its last reading.
  const away = behind && troubles.find(({ cause }) => cause === 'broker');
  shownAt = away ? shownAt : now;
  if (away) markOld(away.detail);
  else if (behind) mark('warn', 'Catching up', 'The server has not read the whole log yet, so these figures may be old.');
  else mark('good', 'Live');
  watch();
}

export function markFailed({ code, message }) {
  clearTimeout(watchdog);
  if (code === 'invalid') mark('bad', 'Not live', `This link or search is not valid. ${message} `, h('a', { href: '#/actions' }, 'Start a new search.'));
  else if (code === 'forbidden' || code === 'unauthorized') mark('bad', 'Not live', message);
  else markOld(message);
}
