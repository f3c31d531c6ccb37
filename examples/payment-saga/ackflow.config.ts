import { defineConfig } from 'ackflow';
import { z } from 'zod';
import { checkout } from './route';

const { SHOP_URL, CHAT_WEBHOOK_URL } = z.object({ SHOP_URL: z.url(), CHAT_WEBHOOK_URL: z.url() }).parse(process.env);

export default defineConfig({ group: 'checkout', routes: [checkout(SHOP_URL, CHAT_WEBHOOK_URL)] });
