import { HooklineError } from '../index.js'

/** Takes the place of a framework's model where a provider answers for it. */
export function unreached(): never {
  throw new HooklineError('INTERNAL', 'A call has gone past the provider that answers for this model')
}
