// A handler that does what its record says (see Script in ledger.ts), and writes each call to the ledger.
const { spawn } = require('node:child_process');
const { createHash } = require('node:crypto');
const { existsSync, openSync, writeSync } = require('node:fs');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

/** As `digestOf` in ledger.ts. */
const digestOf = ({ key, value, headers }) =>
  createHash('md5')
    .update([key, value, ...headers.flat()].map((field) => field?.toString('hex') ?? '-').join())
    .digest('base64url');

module.exports = ({ dir, name, script: forAll }, { PermanentError, RetryLaterError }) => {
  // Appends are atomic, so the file's order is the true order across processes, and a kill loses no line.
  const ledger = openSync(join(dir, 'ledger'), 'a');
  const isSet = (flag) => existsSync(join(dir, flag));
  let calls = 0;

  function note(event, { record, attempt }, more) {
    const { partition, offset } = record;
    const entry = { event, by: name, at: Date.now(), partition, offset: Number(offset), attempt, ...more };
    writeSync(ledger, `${JSON.stringify(entry)}\n`);
  }

  async function obey(script, context) {
    const { attempt } = context;
    if (script.crash) process.kill(process.pid, 'SIGKILL');
    if (script.checkpoint) context.checkpoint(name);
    if (script.child) {
      const child = spawn('sleep', ['120'], { signal: context.signal, stdio: 'ignore' });
      child.on('error', () => undefined).on('exit', () => note('childEnded', context));
    }
    if (script.ms) await sleep(script.ms);
    while (script.waitFor && !isSet(script.waitFor)) await sleep(50, undefined, { signal: context.signal });
    if (script.throttleUntil && !isSet(script.throttleUntil)) throw new RetryLaterError('HTTP 429', { after: '1s' });
    const message = (script.message ?? 'HTTP 500').repeat(script.messageTimes ?? 1);
    if (script.permanent) throw new PermanentError(message);
    if (attempt <= script.failures || (script.failUntil && !isSet(script.failUntil))) throw new Error(message);
    return script.resultBytes && 'r'.repeat(script.resultBytes);
  }

  async function handler(value, context, step) {
    const { record, idempotencyKey, resumeFrom, attempt } = context;
    const script = forAll ?? value.byAttempt?.[attempt - 1] ?? value;
    const call = ++calls;
    const key = record.key?.toString('latin1', 0, 40);
    note('begin', context, { call, step, key, idempotencyKey, resumeFrom, digest: digestOf(record) });
    try {
      const result = await obey(script, context);
      note('done', context, { call, step });
      return result;
    } catch (error) {
      const { aborted, reason } = context.signal;
      note(aborted ? 'aborted' : 'failed', context, { call, step, reason: reason?.message });
      throw error;
    }
  }

  return { handler, note };
};
