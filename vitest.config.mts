import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['__test__/**/*.test.ts'],
    setupFiles: ['__test__/support/quiet.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests load the built package as Node would.
    server: { deps: { external: [/[\\/]dist[\\/]/] } },
    env: { OPENAI_AGENTS_DISABLE_TRACING: '1', AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' },
  },
})
