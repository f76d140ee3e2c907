export interface FileEntry {
  /** Relative to the root, with `/` on every platform. */
  path: string
  isDirectory: boolean
  /** A recursive listing does not enter links. */
  isLink?: true
  /** On a directory that a recursive listing could not enter. */
  unreadable?: true
}

interface Notice {
  notice: string
  /** The argument that gets the next page. */
  after: string
}

/** The result of `list_files`. A page that is not the last ends with a notice. */
export type Listing = FileEntry[] | [...FileEntry[], Notice]

/** See `Page` in src/toolkit/filesystem/list.rs. */
export function decodeListing(encoded: string): Listing {
  const [header, ...paths] = encoded.split('\0')
  const { kinds, more } = JSON.parse(header as string) as { kinds: string; more: Notice | null }
  const entries = paths.map((path, at): FileEntry => {
    const kind = kinds[at]
    if (kind === 'f' || kind === 'd') return { path, isDirectory: kind === 'd' }
    return kind === 'u'
      ? { path, isDirectory: true, unreadable: true }
      : { path, isDirectory: kind === 'L', isLink: true }
  })
  return more === null ? entries : [...entries, more]
}
