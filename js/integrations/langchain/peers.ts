/** Imported first, because LangChain 0.3 has no main entry, and fails to load before any later check. */

import { Check } from '../../adapter/index.js'

Check.peers('hookline/langchain', 'langchain', '@langchain/core')
