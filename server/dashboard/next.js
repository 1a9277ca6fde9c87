import { post } from './api.js';
import { h } from './dom.js';
import { may } from './grant.js';
import { perform } from './notice.js';
import { sentence } from './why.js';

// withNext adds to the words for a command's result what still keeps things from running, with a button for the way out.
export function withNext({ next }, [tone, text]) {
  if (!next) return [tone, text];
  return [tone === 'bad' ? tone : 'warn', [text, ' ', sentence(next.text), next.resume && [' ', resumeButton(next)]]];
}

function resumeButton({ cause, resume }) {
  if (!may(resume.key ? 'schedule' : 'admin')) return null;
  const label = { paused: 'Resume the kind', series_paused: 'Resume the series' }[cause] ?? 'End the wait';
  const send = async () => withNext(await post('v1/resume', resume), ['good', 'Resumed.']);
  const subject = resume.key ?? resume.tenant ?? resume.kind;
  return h('button', { 'data-way-out': true, onclick: ({ currentTarget }) => perform(currentTarget, subject, send) }, label);
}
