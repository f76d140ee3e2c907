/** A framework's messages as they were at the call, whatever their owner does to them while the call waits. */

export interface MessageForm<Native> {
  /** The text of a message that holds nothing else. */
  plainText(message: Native): string | undefined
  /** A message of the same role that holds `text` and nothing else. */
  withText(message: Native, text: string): Native
  copy(message: Native): Native
}

/** Most messages are plain text, and comparing that later costs far less than copying them now. */
export class Snapshot<Native> {
  /** Read these at once, and pass what is written from them through `settle`. */
  readonly messages: Native[]
  private readonly texts: (string | undefined)[]
  private readonly form: MessageForm<Native>

  constructor(given: readonly Native[], form: MessageForm<Native>) {
    const messages = given.slice()
    const texts = new Array<string | undefined>(messages.length)
    for (let at = 0; at < messages.length; at++) {
      texts[at] = form.plainText(messages[at] as Native)
      if (texts[at] === undefined) messages[at] = form.copy(messages[at] as Native)
    }
    this.messages = messages
    this.texts = texts
    this.form = form
  }

  /** Undoes in `written` what has since been done to any of `messages`. */
  settle(written: Native[]): Native[] {
    const { messages, texts, form } = this
    let edited: Map<Native, Native> | undefined
    for (let at = 0; at < messages.length; at++) {
      const message = messages[at] as Native
      const text = texts[at]
      if (text === undefined || form.plainText(message) === text) continue
      edited ??= new Map()
      edited.set(message, form.withText(message, text))
    }
    return edited === undefined ? written : written.map((message) => edited.get(message) ?? message)
  }
}

/** Takes `messages` as they are now. */
export const snapshot = <Native>(messages: readonly Native[], form: MessageForm<Native>): Snapshot<Native> =>
  new Snapshot(messages, form)
