/**
 * The runs that end at a pause and are never resumed, by the `metadata` of a sub-agent's or the `run` of a script's.
 * Their questions stay out of the inbox, where a yes would come to nothing.
 */
export const UNATTENDED = new WeakSet<object>()
