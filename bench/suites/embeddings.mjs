// The cache for each input, beside LangChain's CacheBackedEmbeddings, on one instant model.
// The peer is not a dependency: `npm install --no-save @langchain/classic@1`.

import { Embeddings } from '@langchain/core/embeddings'
import { InMemoryStore } from '@langchain/core/stores'
import { createCacheMiddleware } from 'hookline'
import { wrapLangChainEmbeddings } from 'hookline/langchain'
import { vectorFor } from '../../__test__/support/model-server.mjs'
import { compare, conversation, note } from '../measure.mjs'

const peer = await import('@langchain/classic/embeddings/cache_backed').catch(() => undefined)
if (peer === undefined) {
  note('skipped', 'run `npm install --no-save @langchain/classic@1`')
  process.exit()
}
const { CacheBackedEmbeddings } = peer

const VECTORS = Array.from({ length: 64 }, (_, at) => vectorFor([at], { model: 'text-embedding-3-small' }))

class Instant extends Embeddings {
  sent = 0
  async embedDocuments(texts) {
    this.sent += texts.length
    return texts.map((_, at) => VECTORS[at % VECTORS.length])
  }
  async embedQuery(text) {
    return (await this.embedDocuments([text]))[0]
  }
}

/** Each makes an empty cache round a model. */
const CACHES = {
  ours: (model) => wrapLangChainEmbeddings(model, [createCacheMiddleware()]),
  'CacheBackedEmbeddings.fromBytesStore': (model) => CacheBackedEmbeddings.fromBytesStore(model, new InMemoryStore()),
  // It keeps the caller's own arrays, with no bound, digest or copy.
  'CacheBackedEmbeddings on a store of objects': (model) =>
    new CacheBackedEmbeddings({ underlyingEmbeddings: model, documentEmbeddingStore: new InMemoryStore() }),
}

const pages = conversation(2000, { length: 1000 }).map(({ content }) => content)
const QUICK = { rounds: 3, warmUpRounds: 1 }

async function row(work, prepare) {
  const [ours, ...others] = await Promise.all(Object.values(CACHES).map(prepare))
  for (const [at, name] of Object.keys(CACHES).slice(1).entries()) {
    await compare({ work, ours, peers: { [name]: others[at] }, target: at === 0 ? 2 : undefined, ...QUICK })
  }
}

for (const count of [1, 100, 2000]) {
  const texts = pages.slice(0, count)
  await row(`${count} known texts`, async (make) => {
    const cached = make(new Instant({}))
    await cached.embedDocuments(texts)
    return () => cached.embedDocuments(texts)
  })
}
await row('2000 new texts', (make) => () => make(new Instant({})).embedDocuments(pages))

async function sentBy(make) {
  const model = new Instant({})
  const cached = make(model)
  await cached.embedDocuments([...pages.slice(0, 1800), ...pages.slice(0, 200)])
  await cached.embedDocuments(pages)
  for (let query = 0; query < 1000; query++) await cached.embedQuery(`Question ${query % 100}`)
  return model.sent
}
const [ours, theirs] = await Promise.all(Object.values(CACHES).slice(0, 2).map(sentBy))
note('texts sent: 2000 with 200 repeats, 2000 with 200 new, 100 queries ten times', `${ours}, against ${theirs}`)
