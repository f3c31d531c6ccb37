const source = '^(src|workflows|activities)/';

/** @type {import('dependency-cruiser').IConfiguration} */
module.exports = {
  forbidden: [
    {
      name: 'kafkajs-stays-in-src-kafka',
      comment: "Several of kafkajs's defaults lose data. The workarounds are in src/kafka/, so go through it.",
      from: { path: source, pathNot: '^src/kafka/' },
      to: { path: 'node_modules/kafkajs/', dependencyTypesNot: ['type-only', 'type-import'] },
    },
    {
      name: 'workflows-are-self-contained',
      comment: "Whatever workflows/ imports is bundled into Temporal's deterministic sandbox.",
      from: { path: '^workflows/' },
      to: { pathNot: ['^workflows/', 'node_modules/@temporalio/workflow/'] },
    },
    {
      name: 'nothing-imports-the-cli',
      comment: 'The CLI owns signals, stdout and exit codes, which a library must leave to its host.',
      from: { path: source, pathNot: '^src/cli/' },
      to: { path: '^src/cli/' },
    },
    {
      name: 'only-what-is-shipped',
      comment: 'An installed package has no tests, benchmarks or examples.',
      from: { path: source },
      to: { path: '^(test|bench|examples)/' },
    },
    {
      name: 'only-declared-dependencies',
      comment: 'Add the package to "dependencies", or users will not have it.',
      from: { path: source },
      to: { dependencyTypes: ['npm-dev', 'npm-no-pkg', 'npm-unknown'], dependencyTypesNot: ['npm-peer'] },
    },
    { name: 'no-cycles', from: {}, to: { circular: true } },
  ].map((rule) => ({ severity: 'error', ...rule })),
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['require', 'node', 'default'] },
  },
};
