/// <reference lib="esnext.disposable" preserve="true" />

import { isRecord } from '../data.js'
import { HooklineError } from '../errors.js'
import {
  aBoolean,
  aName,
  anObject,
  aSignal,
  aString,
  checkOptions,
  checkValue,
  oneOf,
  required,
  rule,
} from '../options.js'
import type { Middleware } from '../pipeline/middleware.js'
import { type MiddlewareList, Plan } from '../pipeline/plan.js'
import { PLANS, plansOf } from '../pipeline/routes.js'
import { asksApproval } from '../tool-call/approval/approvers.js'
import { aResume } from '../tool-call/approval/decisions.js'
import { chainOf } from '../tool-call/call-info.js'
import { type Checked, inputBehind } from '../tool-call/checked.js'
import { REACH } from '../tool-call/provenance/watchers.js'
import type { Decision, Interrupt } from '../tool-call/site.js'
import { checkTools, REJECTS, SOURCE, type Tool, type ToolCallInfo, type ToolList, toolsByName } from '../tools/tool.js'
import { BridgeCall, type BridgeCallOptions, type Setup } from './call.js'
import { type Attachment, checkExtensions, disposeAll, type Extension } from './extensions.js'
import { type Invocation, Started } from './outputs/invocation.js'
import { COMMAND, commandOf } from './toolsets/command.js'

type Args = Record<string, unknown>

export interface ToolBridgeOptions {
  /** Tools and toolsets. Middleware and extensions may bring more. */
  tools?: ToolList
  /** The first is outermost. */
  middleware?: MiddlewareList
}

/** These are checked item by item, with better messages. */
export const aList = rule('a list', () => true)

const anInterrupt = rule('an interrupt', (interrupt) => isRecord(interrupt) && isRecord(interrupt.toolCall))

const CALL_RULES = {
  role: oneOf('tool', 'infra'),
  audience: oneOf('model', 'program'),
  principal: aName,
  signal: aSignal,
  metadata: anObject,
  id: aName,
  run: anObject,
  resume: aResume,
  rejoin: aBoolean,
  conversation: aName,
}

const NO_OPTIONS: BridgeCallOptions = {}

/**
 * Tools behind a chain of middleware, for the host, a script or any agent to call.
 *
 * @example
 * const bridge = new ToolBridge({ tools: [weather], middleware: [accessControl({ deny: ['file_*'] })] })
 * await bridge.call('weather', { city: 'Paris' })
 */
export class ToolBridge {
  /** Replaced whole by each change, so a call under way keeps the one that it began with. */
  #setup: Setup
  readonly #ownTools: Tool[]
  #attached: Attachment[] = []
  /** Those that wait for their turn to attach. Their names are already taken. */
  readonly #expected = new Set<Attachment>()
  readonly #relays = new WeakMap<Tool, Tool>()
  #state: 'open' | 'closing' | 'closed' = 'open'
  #disposal: Promise<void> | undefined

  constructor(options: ToolBridgeOptions = {}) {
    checkOptions('ToolBridge', options, { tools: aList, middleware: aList })
    this.#ownTools = checkTools('ToolBridge', options.tools ?? [])
    this.#setup = this.#setUp('ToolBridge', new Plan('ToolBridge', options.middleware ?? []))
  }

  /** The bridge's tools as they are now, for an agent's `tools`. Each call of one goes through the chain. */
  get tools(): Tool[] {
    return Array.from(this.#setup.tools.values(), (tool) => this.#relays.get(tool) ?? this.#relay(tool))
  }

  /** Adds middleware beneath what is there. It applies to calls that start from now on. */
  use(...middleware: Middleware[]): this {
    this.#checkOpen()
    const added = new Plan('bridge.use', middleware).list
    this.#setup = this.#setUp('bridge.use', new Plan('bridge.use', [...this.#setup.plan.list, ...added]))
    return this
  }

  /** Attaches all of the extensions, or none: if an `onAttach` throws, those that had begun are disposed of. */
  async attach(...extensions: Extension[]): Promise<void> {
    this.#checkOpen()
    const others = [...this.#attached, ...this.#expected]
    const namespaces = others.map(({ extension }) => extension.namespace)
    const batch = checkExtensions(extensions, namespaces)
    this.#setUp('bridge.attach', this.#setup.plan, [...others, ...batch])
    for (const attachment of batch) this.#expected.add(attachment)
    try {
      for (const attachment of batch) {
        this.#expected.delete(attachment)
        this.#setAttached([...this.#attached, attachment])
        attachment.attaching = Promise.resolve(attachment.extension.onAttach?.(this))
        await attachment.attaching
        this.#checkOpen()
      }
    } catch (error) {
      for (const attachment of batch) this.#expected.delete(attachment)
      const begun = this.#attached.filter((attachment) => batch.includes(attachment))
      if (begun.length > 0) this.#setAttached(this.#attached.filter((attachment) => !begun.includes(attachment)))
      await disposeAll(begun, [error])
    }
  }

  /** Gives the tool's result. A call that waits for approval rejects with a `ToolPausedError`. */
  call(name: string, args: Args = {}, options: BridgeCallOptions = NO_OPTIONS): Promise<unknown> {
    try {
      return this.#begin('bridge.call', name, options).call(name, args)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** Starts a call whose stdout and stderr are wanted. They wait for their reader. */
  start(name: string, args: Args = {}, options: BridgeCallOptions = NO_OPTIONS): Invocation {
    const call = this.#begin('bridge.start', name, options)
    return new Started(undefined, async (outputs) => {
      call.outputs = outputs
      return call.call(name, args)
    }).invocation
  }

  /** Answers a paused call, and carries it on. Give it the same `principal` as before. Where staff decide, it needs no answer. */
  async resume(
    interrupt: Interrupt,
    decision?: Omit<Decision, 'id'>,
    options: Omit<BridgeCallOptions, 'id' | 'resume'> = {},
  ): Promise<unknown> {
    checkValue('bridge.resume', 'interrupt', interrupt, required(anInterrupt))
    const { id, name, arguments: args } = interrupt.toolCall
    const asksOnly = decision === undefined && interrupt.approver === 'staff'
    const resume = [asksOnly ? interrupt : ({ ...decision, id: interrupt.id } as Decision)]
    return this.call(name, args, { ...options, id, resume })
  }

  /** Disposes of the extensions, last attached first. Meanwhile only `'infra'` calls start, and afterwards none. */
  dispose(): Promise<void> {
    if (this.#state === 'open') {
      this.#state = 'closing'
      this.#disposal = disposeAll(this.#attached.splice(0)).finally(() => {
        this.#state = 'closed'
      })
    }
    return Promise.resolve(this.#disposal)
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose()
  }

  #begin(where: string, name: string, options: BridgeCallOptions): BridgeCall {
    if (typeof name !== 'string') checkValue(where, 'name', name, required(aString))
    if (options !== NO_OPTIONS) checkOptions(where, options, CALL_RULES)
    if (this.#state !== 'closing' || options.role !== 'infra') this.#checkOpen()
    return new BridgeCall(this.#setup, options)
  }

  #checkOpen(): void {
    if (this.#state !== 'open') throw new HooklineError('BRIDGE_DISPOSED', 'The bridge has been disposed of')
  }

  #setUp(where: string, plan: Plan, attached = this.#attached): Setup {
    const tools = [...this.#ownTools, ...attached.flatMap((attachment) => attachment.tools), ...plan.tools]
    return {
      plan,
      tools: toolsByName(where, tools),
      mayPause: asksApproval(plan) || tools.some((tool) => PLANS in tool),
    }
  }

  #setAttached(attached: Attachment[]): void {
    this.#setup = this.#setUp('bridge.attach', this.#setup.plan, attached)
    this.#attached = attached
  }

  #relay(tool: Tool): Tool {
    const { name, description, parameters, role, readOnly, untrusted, sequence, precondition } = tool
    const run = async (input: Args, problem: string | undefined, call: ToolCallInfo, checked?: Checked) => {
      this.#checkOpen()
      return BridgeCall.within(this.#setup, tool, call, checked).call(name, input, problem)
    }
    const execute = (args: Args, call: ToolCallInfo) => {
      const checked = chainOf(call)?.checkedFor(tool, args)
      return run(checked === undefined ? args : inputBehind(args, checked), undefined, call, checked)
    }
    const relay = {
      name,
      description,
      parameters,
      execute,
      ...(role && { role }),
      ...(readOnly && { readOnly }),
      ...(untrusted && { untrusted }),
      ...(REACH in tool && { [REACH]: tool[REACH] }),
      ...(sequence && { sequence }),
      ...(SOURCE in tool && { [SOURCE]: tool[SOURCE] }),
      ...(precondition && { precondition: precondition.bind(tool) }),
      [REJECTS]: run,
      [COMMAND]: commandOf(tool),
    }
    // The plans on the way to the tool, whose access rules and approvals an agent has to know.
    const plans = (): Plan[] => [this.#setup.plan, ...plansOf(tool)]
    Object.defineProperty(relay, PLANS, { enumerable: true, get: plans })
    this.#relays.set(tool, relay)
    return relay
  }
}
