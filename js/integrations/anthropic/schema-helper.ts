/**
 * The SDK's helper for output schemas. Old SDKs lack it, and an `import` would fail before their version is checked. So
 * this file is built as CommonJS, and loads the helper on first use.
 */

import type * as Helper from '@anthropic-ai/sdk/helpers/json-schema'

export const schemaHelper = (): typeof Helper => require('@anthropic-ai/sdk/helpers/json-schema')
