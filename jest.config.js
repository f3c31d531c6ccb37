const common = {
  testEnvironment: 'node',
  transform: { '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }] },
  moduleNameMapper: {
    '^ackflow$': '<rootDir>/src/index.ts',
    '^ackflow/testing$': '<rootDir>/src/testing.ts',
    '^ackflow/workflows$': '<rootDir>/workflows/index.ts',
    // TypeScript wants import('./x.js') for x.ts.
    '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'],
  },
};

/** @type {import('jest').Config} */
module.exports = {
  // Scenarios mostly wait, so three workers pay off even on two cores.
  maxWorkers: 3,
  testTimeout: 180_000,
  // Jest runs a project's global set-up only if one of its tests is selected.
  projects: [
    { ...common, displayName: 'unit', testMatch: ['<rootDir>/test/{unit,types}/**/*.test.ts'] },
    {
      ...common,
      displayName: 'workflows',
      testMatch: ['<rootDir>/test/workflows/**/*.test.ts', '<rootDir>/examples/!(orders)/**/*.test.ts'],
      globalSetup: '<rootDir>/test/support/kit-setup.ts',
    },
    {
      ...common,
      displayName: 'scenarios',
      testMatch: ['<rootDir>/test/scenarios/**/*.test.ts', '<rootDir>/examples/orders/**/*.test.ts'],
      globalSetup: '<rootDir>/test/support/global-setup.ts',
      globalTeardown: '<rootDir>/test/support/global-teardown.ts',
    },
  ],
};
