# Build from the repository's root: docker build -f examples/orders/Dockerfile .
# Debian, not Alpine: Temporal's native module needs glibc.
FROM node:22.22.0-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY src src
COPY workflows workflows
COPY activities activities
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22.22.0-bookworm-slim
# The native module reads the system's root certificates for TLS, and the slim image has none.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY examples/orders examples/orders
USER node
# Node itself, with no shell or npm in between, so that SIGTERM reaches it and it drains.
ENTRYPOINT ["node", "dist/src/cli/main.js"]
CMD ["run", "--config", "examples/orders/ackflow.config.ts"]
