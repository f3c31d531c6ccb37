import { defineConfig } from 'ackflow';
import { z } from 'zod';
import { indexer } from './route';

const { INDEX_URL } = z.object({ INDEX_URL: z.url() }).parse(process.env);

export default defineConfig({ group: 'search', routes: [indexer(INDEX_URL)] });
