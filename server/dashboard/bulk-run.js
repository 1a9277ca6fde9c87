// Follows a bulk command that the server carries out, and words its answer.
import { get, post, postForLines, sentence } from './api.js';
import { h, show } from './dom.js';
import { number } from './format.js';
import { withNext } from './next.js';
import { answerFor } from './notice.js';
import { comesBack } from './standing.js';

const maxNamed = 5;
const maxSeriesPages = 20;

// count gives the counts of a dry run.
export async function count(request, wanted) {
  for await (const report of postForLines('v1/bulk', { ...request, dry_run: true })) {
    if (!wanted()) break;
    if (report.type !== 'end') continue;
    if (report.unfinished || report.errors) throw new Error(sentence(report.unfinished ?? report.first_error));
    if (report.catching_up) {
      throw new Error('The server is still reading the log, so it cannot count yet. Try again in a moment.');
    }
    return report;
  }
  throw new Error('The connection to the server was lost during the count.');
}

// run gives a command, shows its progress on every page, and announces how it ended.
export async function run(title, request) {
  const answer = answerFor(title);
  const progress = progressLine(title);
  let report;
  try {
    for await (report of postForLines('v1/bulk', request)) progress.update(report);
  } catch (error) {
    answer('bad', error.message);
    return;
  } finally {
    progress.remove();
  }
  if (report?.type !== 'end') {
    const soFar = report ? ` after ${number(report.done)} of ${number(report.total)}` : '';
    answer('bad', `The connection to the server was lost${soFar}. The command goes on while the server runs. `
      + 'Give it again to count what is left.');
    return;
  }
  const comingBack = report.ended > 0 && request.filter && await returning(request.filter);
  answer(...withNext(report, answerOf(report, comingBack)));
}

function progressLine(title) {
  const line = h('p', { class: 'notice calm running' });
  let report;
  let stopping = false;
  let trouble;

  function draw() {
    const figures = report?.total ? `${number(report.done)} of ${number(report.total)}` : 'starting';
    // An operation by tag or tenant is a promise, so it cannot be stopped.
    const stoppable = Boolean(report) && !report.durable;
    show(line,
      h('progress', { max: report?.total, value: report?.total ? report.done : null, 'aria-hidden': 'true' }),
      h('span', {}, `${title}: ${figures}. `, trouble ?? (report && 'It goes on if you leave.')),
      stoppable && h('button', { 'data-command': 'stop', 'aria-disabled': stopping && 'true', onclick: stop },
        stopping ? 'Stopping' : 'Stop'));
  }

  async function stop() {
    if (stopping) return;
    stopping = true;
    trouble = undefined;
    draw();
    try {
      await post('v1/bulk/stop', { id: report.id });
    } catch (error) {
      stopping = false;
      trouble = `It was not stopped. ${error.message}`;
      draw();
    }
  }

  draw();
  document.getElementById('progress').append(line);
  return {
    update(latest) {
      report = latest;
      draw();
    },
    remove: () => line.remove(),
  };
}

function answerOf(report, comingBack) {
  const tally = Object.entries({
    cancelled: report.cancelled,
    stopped: report.stopped,
    'series ended': report.ended,
    retried: report.retried,
    left: report.left,
    'with an error': report.errors,
  }).filter(([, n]) => n > 0).map(([phrase, n]) => `${number(n)} ${phrase}`);
  const warnings = [
    report.unfinished && sentence(report.unfinished),
    report.catching_up && 'The server was still reading the log, so it may have missed some.',
    comingBack,
  ].filter(Boolean);
  const text = [
    `${report.unfinished ? 'Not finished' : 'Done'}: ${tally.join(', ') || 'nothing was changed'}.`,
    ...report.causes.map((cause) => cause.text),
    ...warnings,
    report.errors > 0 && `The first error: ${report.first_error}`,
  ].filter(Boolean).join(' ');
  if (report.errors > 0) return ['bad', text];
  const changed = report.cancelled + report.stopped + report.ended + report.retried > 0;
  const whole = changed && !warnings.length && report.causes.every(({ cause }) => cause === 'already_ended');
  return [whole ? 'good' : 'warn', text];
}

// returning names the series that a program will bring back after a cancel, if there are any.
async function returning({ kind, key_prefix, tag, tenant }) {
  const names = [];
  let cursor;
  try {
    const { now } = await get('v1/time');
    for (let pages = 0; pages < maxSeriesPages && cursor !== '' && names.length <= maxNamed; pages++) {
      const page = await get('v1/series', { kind, key_prefix, tag, tenant, cursor, limit: 1000 });
      const found = page.series.filter((series) => comesBack(series, now));
      names.push(...found.map((series) => `${series.kind} ${series.key}`));
      cursor = page.next_cursor;
    }
  } catch (error) {
    return `It is not known whether a program will bring a series back: ${error.message}`;
  }
  const named = `${names.slice(0, maxNamed).join(', ')}${names.length > maxNamed ? ' and more' : ''}`;
  return names.length > 0
    && `A program will bring back the series of ${named}. Seal each on its key's page, or pause it once it is back.`;
}
