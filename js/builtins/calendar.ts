import { rule } from '../options.js'
import type { CalendarEffects } from '../protocol.js'

/** Making one takes far longer than using it, and a list may be made for each request. */
const formats = new Map<string, Intl.DateTimeFormat>()

function formatIn(timeZone: string): Intl.DateTimeFormat {
  const name = timeZone.toLowerCase()
  const format = formats.get(name) ?? new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' })
  formats.set(name, format)
  return format
}

export const aTimeZone = rule("the name of a time zone, such as 'Europe/Paris'", (value) => {
  try {
    return typeof value === 'string' && formatIn(value) !== undefined
  } catch {
    return false
  }
})

/** Tells the engine a zone's offsets. Without a zone, they are those of UTC. */
export function zoneEffects(timeZone: string | undefined): CalendarEffects<unknown> {
  return {
    zoneOffset(_, time) {
      const shown = timeZone === undefined ? '' : formatIn(timeZone).format(time)
      const [, sign, hours = 0, minutes = 0] = /GMT([+\u2212-])(\d+):(\d+)/.exec(shown) ?? []
      return (sign === '+' ? 1 : -1) * (Number(hours) * 60 + Number(minutes)) * 60_000
    },
  }
}
