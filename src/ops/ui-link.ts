import type { CheckedConfig } from '../core/config';

/** Without `uiUrl`, only the dev server's usual place and Temporal Cloud's can be guessed. */
export function uiLink(
  { uiUrl, address, namespace }: CheckedConfig['temporal'],
  workflowId: string,
): string | undefined {
  let base = uiUrl?.replace(/\/+$/, '');
  if (/^(localhost|127\.0\.0\.1):7233$/.test(address)) base ??= `http://${address.replace(':7233', ':8233')}`;
  if (/\.(tmprl\.cloud|api\.temporal\.io):\d+$/.test(address)) base ??= 'https://cloud.temporal.io';
  return base && `${base}/namespaces/${encodeURIComponent(namespace)}/workflows/${encodeURIComponent(workflowId)}`;
}
