import { DefaultFailureConverter } from '@temporalio/common';

/** Temporal's default leaves error messages outside the codec, and they can quote a payload. */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
