import { existsSync } from 'node:fs'
import { join, posix } from 'node:path'
import { expect, test } from 'vitest'
import { PAGES, type Page, ROOT, readPage } from './pages.js'

/** The anchors that GitHub gives a page's headings. */
function anchorsOf({ prose }: Page): string[] {
  const slugs = Array.from(prose.matchAll(/^#+ (.*)$/gm), ([, heading = '']) =>
    heading
      .toLowerCase()
      .replace(/\]\(.*?\)|[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  )
  return slugs.map((slug, at) => {
    const earlier = slugs.slice(0, at).filter((other) => other === slug).length
    return earlier === 0 ? slug : `${slug}-${earlier}`
  })
}

function resolves(page: Page, link: string): boolean {
  const [file = '', anchor] = decodeURI(link).split('#')
  const path = file === '' ? page.path : posix.join(posix.dirname(page.path), file)
  if (!existsSync(join(ROOT, path))) return false
  return anchor === undefined || !path.endsWith('.md') || anchorsOf(readPage(path)).includes(anchor)
}

for (const page of PAGES) {
  test(`${page.path}: relative links lead to a file and a heading`, () => {
    const found = page.prose.replace(/`[^`\n]*`/g, '').matchAll(/\]\(([^\s)]+)|^\[[^\]]+\]: +(\S+)/gm)
    const links = Array.from(found, ([, inline, reference]) => inline ?? reference ?? '')
    expect(links.filter((link) => !/^[a-z]+:/.test(link) && !resolves(page, link))).toEqual([])
  })
}
