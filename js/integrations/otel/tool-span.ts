import { SpanKind, SpanStatusCode } from '@opentelemetry/api'
import { chainOf, type NextToolCall, type Plan, type ToolCallInfo, ToolOutput } from '../../internal.js'
import { Recorder } from './recorder.js'
import { describeFailure, type Tracing, within } from './span.js'

export async function traceTool(
  { tracer, content, attributes }: Tracing,
  name: string,
  args: Record<string, unknown>,
  next: NextToolCall,
  call: ToolCallInfo,
): Promise<unknown> {
  const chain = chainOf(call)
  const tool = chain?.site.find(name)
  // A model can make up any number of names, and backends group spans by name.
  const span = tracer.startSpan(tool ? `execute_tool ${name}` : 'execute_tool', {
    kind: SpanKind.INTERNAL,
    attributes: {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.tool.name': name,
      'gen_ai.tool.type': 'function',
      'gen_ai.tool.call.id': call.id,
      'gen_ai.tool.description': tool?.description || undefined,
      ...attributes,
    },
  })
  const plans: Plan[] = []
  for (let each = chain; each !== undefined; each = each.site.outer) plans.push(each.site.plan)
  const recorder = new Recorder(plans, call.principal, () => chain?.site.context.messages)
  const record = (field: string, value: unknown): void => {
    if (content && span.isRecording()) span.setAttributes({ [`gen_ai.tool.call.${field}`]: recorder.json(value) })
  }
  try {
    record('arguments', args)
    const result = await within(span, () => next(name, args))
    record('result', result instanceof ToolOutput ? result.result : result)
    return result
  } catch (error) {
    if (chain?.paused === undefined) {
      const { type, message } = describeFailure(error)
      span.setAttribute('error.type', type)
      // A tool's error is its result for the model, and often quotes the arguments.
      span.setStatus({ code: SpanStatusCode.ERROR, message: content ? recorder.text(message) : undefined })
    }
    throw error
  } finally {
    if (chain?.paused !== undefined) span.setAttribute('hookline.paused', true)
    if (chain?.whole.isCached) span.setAttribute('hookline.cached', true)
    span.end()
  }
}
