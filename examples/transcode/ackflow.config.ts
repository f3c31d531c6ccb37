import { defineConfig } from 'ackflow';
import { z } from 'zod';
import { transcoder } from './route';

const { MEDIA_FOLDER } = z.object({ MEDIA_FOLDER: z.string() }).parse(process.env);

export default defineConfig({ group: 'transcode', routes: [transcoder({ folder: MEDIA_FOLDER })] });
