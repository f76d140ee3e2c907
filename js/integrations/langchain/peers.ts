/** Imported first, because LangChain 0.3 has no main entry, and fails to load before any later check. */

import { checkPeers } from '../../internal.js'

checkPeers('hookline/langchain', 'langchain', '@langchain/core')
