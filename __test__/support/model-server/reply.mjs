/** A scripted reply in the one form that the protocols render. */

/** Tool arguments are streamed in two pieces, so that every client has to join them. */
export const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)]

/** A request that fails before the model has read it costs nothing. */
export const isFree = ({ status = 200, reset }) => status >= 400 || Boolean(reset)

const USAGE = {
  promptTokens: 10,
  completionTokens: 5,
  cachedTokens: 0,
  cacheWriteTokens: 0,
  cacheWriteHourTokens: 0,
  reasoningTokens: 0,
}

/** `meter` gives the usage of a reply whose script has none. */
export function normalise(scripted, serial, meter) {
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
    usage: { ...USAGE, ...(reply.usage ?? (isFree(reply) ? undefined : meter?.({ blocks }))) },
  }
}
