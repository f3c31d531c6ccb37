import type { RouteOptions } from 'ackflow';

/** Posts each dead letter to a chat webhook that takes `{ text }`, as Slack's and Mattermost's do. */
export function alertTo(webhookUrl: string): RouteOptions['onDeadLetter'] {
  return async ({ record, reason, step, failedUndos, deadLetterTopic }, { signal }) => {
    // Nothing from the record or the error's message: they can hold personal data, or chat markup.
    const lines = [
      `${record.topic}, partition ${record.partition}, offset ${record.offset} is in ${deadLetterTopic}.`,
      `Reason: ${reason}${step ? `, at step ${step}` : ''}.`,
      ...(failedUndos ?? []).map((undo) => `Undo by hand: ${undo.step}.`),
    ];
    const response = await fetch(webhookUrl, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ text: lines.join('\n') }),
      signal: AbortSignal.any([signal, AbortSignal.timeout(10_000)]),
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The webhook answered ${response.status}`);
  };
}
