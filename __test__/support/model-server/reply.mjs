/** A scripted reply in the one form that the protocols render. */

/** Tool arguments are streamed in two pieces, so that every client has to join them. */
export const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)]

export function normalise(scripted, serial) {
  const reply = typeof scripted === 'string' ? { text: scripted } : scripted
  const listed = reply.blocks ?? [
    ...(reply.reasoning ?? []).map((reasoning) => ({ reasoning })),
    ...(reply.text === undefined ? [] : [{ text: reply.text }]),
    ...(reply.toolCalls ?? []).map((toolCall) => ({ toolCall })),
  ]
  const blocks = listed.map(({ text, toolCall, reasoning }, index) => {
    if (reasoning) return { kind: 'reasoning', text: '', ...reasoning }
    if (toolCall) {
      const given = toolCall.arguments === undefined ? {} : toolCall.arguments
      const json = typeof given === 'string' ? given : JSON.stringify(given)
      return { kind: 'call', id: `call_${serial}_${index}`, ...toolCall, json }
    }
    const fragments = typeof text === 'string' ? text.split(/(?<= )/) : text
    return { kind: 'text', fragments, text: fragments.join('') }
  })
  return {
    finish: blocks.some((block) => block.kind === 'call') ? 'tool_calls' : 'stop',
    ...reply,
    serial,
    blocks,
    usage: { promptTokens: 10, completionTokens: 5, cachedTokens: 0, ...reply.usage },
  }
}
