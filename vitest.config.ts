import { defineConfig } from 'vitest/config';
import tsconfig from './tsconfig.json' with { type: 'json' };

// Tests and examples import the package by its name, and get the source.
const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [path]]) => ({
  find: new RegExp(`^${name}$`),
  replacement: new URL(path, import.meta.url).pathname,
}));

export default defineConfig({
  resolve: { alias },
  // The timeouts only catch hangs. No test measures speed.
  test: { include: ['test/**/*.test.ts'], testTimeout: 120_000, hookTimeout: 600_000 },
});
