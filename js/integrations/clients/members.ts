/** The members of a pool, as a wrapped client calls them: with the caller's own body, through another client. */

import { Data } from '../../adapter/index.js'
import { credentialHeaders, headerEntries, type SdkClient } from './endpoint.js'
import { withFields } from './exchange.js'
import type { Fields } from './protocol.js'
import type { Outgoing } from './remedies.js'

/** What one of our providers is made of. A bare client has no model or fields of its own. */
export class Deployment {
  readonly client: SdkClient
  readonly model: string | undefined
  /** The resource that `fields` are meant for. */
  private readonly resource: unknown
  private readonly fields: Fields

  constructor(client: SdkClient, model?: string, resource?: unknown, fields: Fields = {}) {
    this.client = client
    this.model = model
    this.resource = resource
    this.fields = fields
  }

  static of(member: object): Deployment | undefined {
    if (member instanceof Deployment) return member
    return Data.isRecord(member) && typeof member.baseURL === 'string' ? new Deployment(member as never) : undefined
  }

  /** The request for this member's `resource`, without a key or account that the caller has named for their own client. */
  adapt({ body, options }: Outgoing, resource: unknown): Outgoing {
    const kept = headerEntries(options.headers).filter((header) => credentialHeaders([header]).length === 0)
    const { workspace_id, ...given } = withFields(resource === this.resource ? this.fields : {}, body)
    return {
      body: { ...given, model: this.model ?? body.model },
      options: { ...options, headers: Object.fromEntries(kept) },
    }
  }
}
