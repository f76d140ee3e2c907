/** Has the engine save a spend record: a moment after a call, before its store closes, and before the process ends. */

import type { NativeSpendBook } from '../../binding.js'
import { runJob } from '../../driver/job.js'
import { messageOf } from '../../errors.js'
import { callNative, native } from '../../native.js'
import { beforeClosing, handleOf, inBackground, reachOf, type Store } from '../../stores/store.js'

const SAVE_DELAY_MS = 1000
/** A book gives no more warnings than this. */
const MAX_WARNINGS = 100

const BOOKS = new WeakMap<Store, Map<string, Book>>()
/** The books with something to save, on stores that outlive the process. */
const unsaved = new Set<Book>()
let watchesExit = false

function watchExit(): void {
  if (watchesExit) return
  watchesExit = true
  process.on('beforeExit', () => {
    for (const book of unsaved) book.saveBeforeExit()
  })
  process.on('exit', () => {
    for (const book of unsaved) book.saveAtExit()
  })
}

/** One for each store and name, so that lists which are made for each request save together. */
export class Book {
  readonly engine: NativeSpendBook
  private readonly store: Store
  private readonly name: string
  private readonly warned = new Set<string>()
  private lastSave: Promise<unknown> = Promise.resolve()
  private isScheduled = false
  /** A store that is down must not keep the process from ending. */
  private hasFailedBeforeExit = false

  static of(store: Store, name: string): Book {
    const books = BOOKS.get(store) ?? new Map<string, Book>()
    const book = books.get(name) ?? new Book(store, name)
    BOOKS.set(store, books.set(name, book))
    return book
  }

  private constructor(store: Store, name: string) {
    this.store = store
    this.name = name
    this.engine = new native.NativeSpendBook(handleOf(store), name.toWellFormed())
    beforeClosing(store, () =>
      this.save().catch((error) => {
        throw new Error(this.unsavedBecause(error))
      }),
    )
  }

  schedule(isUrgent: boolean): void {
    if (reachOf(this.store) !== 'memory') {
      unsaved.add(this)
      watchExit()
    }
    if (isUrgent) void this.saveOrWarn()
    if (this.isScheduled) return
    this.isScheduled = true
    inBackground(SAVE_DELAY_MS, async () => {
      await this.saveOrWarn()
      this.isScheduled = false
      if (!this.engine.isSaved()) this.schedule(false)
    })
  }

  /** One save runs at a time, so that they do not compete for the same values. */
  save(): Promise<void> {
    const saved = this.lastSave.then(async () => {
      try {
        if (!this.engine.isSaved()) await runJob(this.engine.save())
        this.warned.delete('save')
        this.hasFailedBeforeExit = false
      } finally {
        if (this.engine.isSaved()) unsaved.delete(this)
      }
    })
    this.lastSave = saved.catch(() => {})
    return saved
  }

  saveBeforeExit(): void {
    if (this.hasFailedBeforeExit) return
    this.hasFailedBeforeExit = true
    void this.saveOrWarn()
  }

  /** After `process.exit()` no promise settles, and no warning is printed. */
  saveAtExit(): void {
    try {
      if (reachOf(this.store) === 'event-loop') throw new Error('await `store.close()` before the process exits')
      if (!this.hasFailedBeforeExit) callNative(() => this.engine.saveBlocking(Date.now()))
    } catch (error) {
      if (!this.warned.has('save')) console.error(`HooklineWarning: ${this.unsavedBecause(error)}`)
    }
  }

  /** Warns once of each `subject`. */
  warn(subject: string, code: string, message: string): void {
    if (this.warned.has(subject) || (this.warned.size >= MAX_WARNINGS && subject !== 'save')) return
    this.warned.add(subject)
    process.emitWarning(message, { type: 'HooklineWarning', code })
  }

  private saveOrWarn(): Promise<void> {
    return this.save().catch((error) => this.warn('save', 'HOOKLINE_SPEND_NOT_SAVED', this.unsavedBecause(error)))
  }

  private unsavedBecause(error: unknown): string {
    return `Middleware "${this.name}" has not saved its latest calls: ${messageOf(error)}`
  }
}
