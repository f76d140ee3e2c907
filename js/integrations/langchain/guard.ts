/** Keeps a later middleware from putting another model in the stand-in's place, and every policy with it. */

import { AsyncLocalStorage } from 'node:async_hooks'
import { BaseCallbackHandler } from '@langchain/core/callbacks/base'
import { mergeConfigs, type RunnableConfig } from '@langchain/core/runnables'
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons'
import { ConfigurationError, type MaybePromise } from '../../index.js'

const bypassed = (): Error =>
  new ConfigurationError(
    'toLangChainMiddleware: list it after any middleware that calls, replaces or answers for a model, which would bypass it',
  )

const ADMITTED = new AsyncLocalStorage<true>()

/** Every chat model awaits this before it sends anything. */
class Refuser extends BaseCallbackHandler {
  readonly name = 'hookline-guard'

  constructor() {
    super({ raiseError: true })
  }

  override handleChatModelStart(): void {
    if (ADMITTED.getStore() === undefined) throw bypassed()
  }
}

/** For one model call of the agent. */
export class Guard {
  private disarm: (() => void) | undefined
  private hasAdmitted = false

  async around<Request extends object, Reply>(
    request: Request,
    handler: (request: Request) => MaybePromise<Reply>,
  ): Promise<Reply> {
    // LangChain copies the request for a later middleware, and only then.
    Object.defineProperty(request, 'hookline', { enumerable: true, get: () => this.arm() })
    try {
      const reply = await handler(request)
      if (!this.hasAdmitted) throw bypassed()
      return reply
    } finally {
      this.disarm?.()
    }
  }

  /** Runs the stand-in's call, in which the pipeline and its hooks may use any model. */
  admit<T>(work: () => T): T {
    this.hasAdmitted = true
    return this.disarm === undefined ? work() : ADMITTED.run(true, work)
  }

  /** The agent gives this step's own config to whichever model it ends up calling. */
  private arm(): void {
    if (this.disarm !== undefined) return
    const config: RunnableConfig | undefined = AsyncLocalStorageProviderSingleton.getRunnableConfig()
    if (config === undefined) throw bypassed()
    const { callbacks } = config
    config.callbacks = mergeConfigs({ callbacks }, { callbacks: [new Refuser()] }).callbacks
    this.disarm = () => {
      config.callbacks = callbacks
    }
  }
}
