/** Redaction for what a wrapped client sends besides its model calls: token counts, uploads and the like. */

import { isUtf8 } from 'node:buffer'
import { type Adapter, Data } from '../../adapter/index.js'
import { ConfigurationError } from '../../index.js'
import { plainHeaders } from './endpoint.js'
import type { Fields } from './protocol.js'

/** A model reads these once, and nothing comes back in which a value would have to be restored. */
const READ_ONCE = /\/(moderations|count_tokens|input_tokens|search|audio\/(speech|trans\w+)|images\/\w+|videos(\/.*)?)$/
/** These manage the account. Their addresses and keys are meant for the vendor, and no model reads them. */
const ADMINISTRATIVE = /^(\/v1)?\/(organizations?|projects|vaults|webhook_endpoints)\b/

interface Sender {
  where: string
  adapter: Adapter
  principal: string | undefined
}

/** A request's options as they may be sent. What the vendor would keep is refused rather than changed. */
export async function redactOther(
  { where, adapter, principal }: Sender,
  path: string,
  options: Fields,
): Promise<Fields> {
  const { body } = options
  const place = path.replace(/\?.*/, '')
  if (body == null || ADMINISTRATIVE.test(place)) return options
  const refusal = (problem: string): Error =>
    new ConfigurationError(`${where}: the request to ${place} ${problem}. To send it, use the client that you wrapped`)
  const redact = async <T>(value: T): Promise<T> => {
    const redacted = await adapter.redact(principal, value)
    if (redacted === value || READ_ONCE.test(place)) return redacted
    throw refusal('holds a value that redaction hides, and the vendor would keep it')
  }
  if (typeof body === 'string' || Array.isArray(body) || Data.isPlain(body))
    return { ...options, body: await redact(body) }
  // The SDK streams a form that has a stream in it, and has then chosen its boundary.
  const headers = new Headers(plainHeaders(options.headers)?.headers as [string, string][] | undefined)
  const isStreamedForm =
    body instanceof ReadableStream && headers.get('content-type')?.startsWith('multipart/form-data')
  const given = isStreamedForm ? await new Response(body, { headers }).formData() : body
  if (!(given instanceof FormData)) throw refusal('has a streamed or binary body, which redaction cannot read')
  const form = new FormData()
  for (const [name, field] of given) {
    if (typeof field === 'string') {
      form.append(name, (await redact({ [name]: field }))[name] as string)
      continue
    }
    const bytes = Buffer.from(await field.arrayBuffer())
    const text = isUtf8(bytes) ? bytes.toString() : ''
    const redacted = await redact(text)
    form.append(name, redacted === text ? field : new Blob([redacted], { type: field.type }), await redact(field.name))
  }
  if (!isStreamedForm) return { ...options, body: form }
  headers.delete('content-type')
  return { ...options, body: form, headers }
}
