/** A tagged list in the system prompt, such as the skills or sub-agents that a model may use. */

import type { MiddlewareContext } from '../pipeline/middleware.js'

export interface PromptBlockContent {
  tag: string
  /**
   * Our own text, one item a line. The tag and the first line identify the block: they tell it from a section of the
   * user's that has the same tag, so keep whatever varies out of that line.
   */
  guidance: readonly [string, ...string[]]
  /** Users' text. Each entry becomes one escaped line. */
  entries: readonly { name: string; description?: string | undefined }[]
}

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' }

/** One line without markup, so that the text can neither close the block nor pass for another entry. */
function inert(text: string): string {
  return text
    .toWellFormed()
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .replace(/[&<>]/g, (character) => ENTITIES[character] as string)
}

export class PromptBlock {
  private readonly opening: string
  private readonly closing: string
  private readonly text: string
  /** An agent sends one prompt again and again, so the text is put together once. */
  private latest: { prompt: string; withBlock: string } | undefined

  constructor({ tag, guidance: [lead, ...rest], entries }: PromptBlockContent) {
    this.opening = `<${tag}>\n${lead}\n`
    this.closing = `</${tag}>`
    const lines = entries.map(
      ({ name, description }) => `- ${inert(name)}${description ? `: ${inert(description)}` : ''}`,
    )
    this.text = this.opening + [...rest, ...lines, this.closing].join('\n')
  }

  /** Gives a context whose system prompt has the block once: in place of an earlier one, or else at the end. */
  addTo(context: MiddlewareContext): MiddlewareContext {
    const prompt = context.systemPrompt ?? ''
    if (this.latest?.prompt !== prompt) this.latest = { prompt, withBlock: this.placeIn(prompt) }
    return { ...context, systemPrompt: this.latest.withBlock }
  }

  private placeIn(prompt: string): string {
    const [before, ...blocks] = prompt.split(this.opening)
    if (blocks.length === 0) return prompt === '' ? this.text : `${prompt}\n\n${this.text}`
    // Where a block has lost its closing tag, there is no telling where it ends, so what follows is kept.
    const after = blocks.map((block) => {
      const end = block.indexOf(this.closing)
      return end === -1 ? `\n${block}` : block.slice(end + this.closing.length)
    })
    return before + this.text + after.join('')
  }
}
