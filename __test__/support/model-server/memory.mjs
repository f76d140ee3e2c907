/** What the vendor knows of its earlier replies, and checks when they come back. */

import { promptOf } from './prompts.mjs'

export class Memory {
  #signatures = new Map()
  #reasoning = new Map()
  #conversations = new Map()

  keep(protocol, prompt, { serial, blocks }) {
    for (const [index, { kind, text, signature, bound }] of blocks.entries()) {
      if (signature) {
        const given = { protocol, text, boundTo: bound ? prompt.at(-1).digest : undefined }
        this.#signatures.set(signature, [...this.signed(signature), given])
      }
      if (protocol === 'responses' && kind !== 'reasoning' && blocks[index - 1]?.kind === 'reasoning') {
        this.#reasoning.set(`${kind === 'call' ? 'fc' : 'msg'}_${serial}_${index}`, `rs_${serial}_${index - 1}`)
      }
    }
    if (protocol !== 'responses') return
    const input = blocks.map(({ text, json }) => text ?? json)
    this.#conversations.set(`resp_${serial}`, promptOf.responses({ input }, prompt))
  }

  /** @type {(signature: string) => { protocol: string, text: string, boundTo?: string }[]} */
  signed = (signature) => this.#signatures.get(signature) ?? []

  /** @type {(itemId: string) => string | undefined} The reasoning item that led to this item. */
  reasoningBefore = (itemId) => this.#reasoning.get(itemId)

  /** @type {(responseId: string) => import('./prompts.mjs').Block[] | undefined} */
  conversation = (responseId) => this.#conversations.get(responseId)
}
