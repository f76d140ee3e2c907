import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import { onTestFinished } from 'vitest'

export const INFO = { name: 'test', version: '1.0.0' }
export const PIXEL = Buffer.from('pixel').toString('base64')

export const text = (words: string) => ({ type: 'text' as const, text: words })

/** The official client on `transport`, until the test ends. */
export async function clientOn(transport: Transport, client = new Client(INFO)): Promise<Client> {
  await client.connect(transport)
  onTestFinished(() => client.close())
  return client
}

export async function connect(
  server: { connect(transport: Transport): Promise<void> },
  client?: Client,
): Promise<Client> {
  const [near, far] = InMemoryTransport.createLinkedPair()
  await server.connect(far)
  return clientOn(near, client)
}

/** Something for a tool to do that ends only when its signal fires. */
export function endlessWork() {
  let begin: (signal: AbortSignal) => void
  const started = new Promise<AbortSignal>((resolve) => {
    begin = resolve
  })
  const work = (signal: AbortSignal) =>
    new Promise<never>((_, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason))
      begin(signal)
    })
  return { work, started }
}
