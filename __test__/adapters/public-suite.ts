/** Puts a driver before the conformance suite of `hookline/testing`, whose model then answers for the server. */

import type { AdapterUnderTest, TestModel } from 'hookline/testing'
import type { ModelServer, RecordedRequest, ScriptedReply } from '../support/model-server.mjs'
import type { Driver } from './driver.js'

async function answer(model: TestModel, { body, closed }: RecordedRequest): Promise<ScriptedReply> {
  const controller = new AbortController()
  void closed.then(() => controller.abort())
  try {
    const { pause, text, ...reply } = await model(body, controller.signal)
    return { ...reply, text: text.length > 0 ? text : undefined, cut: pause && { after: 1, by: pause } }
  } catch (error) {
    return { status: (error as { status?: number }).status ?? 500 }
  }
}

export const underTest = (server: ModelServer, driver: Driver): AdapterUnderTest => ({
  connect({ model, middleware, tools }) {
    server.script([], { fallback: (request) => answer(model, request) })
    return driver.connect(server, { middleware, tools })
  },
})
