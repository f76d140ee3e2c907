// Lays the API out as one Markdown page.

const INTRODUCTION = `# API reference

Every export of the package, for look-up. To learn it, start with [Getting started](getting-started.md).
\`npm run docs\` writes this page from the TSDoc in \`js/\`, so make changes there.`

/** Backticks that are longer than any in the text, which may hold a template literal. */
const code = (text) => (text.includes('`') ? `\`\` ${text} \`\`` : `\`${text}\``)
const cell = (text) => text.replaceAll('|', '\\|')
const compare = (a, b) => Number(a > b) - Number(a < b)

/** Entries from one file stay together, values first, so that a factory is followed by its options. */
function inReadingOrder(entries) {
  const inFile = entries.toSorted((a, b) => b.isValue - a.isValue || a.position - b.position)
  const files = [...new Set(entries.map(({ file }) => file))].sort(compare)
  return files.flatMap((file) => inFile.filter((entry) => entry.file === file))
}

/** Gives each heading, in the order of the page, the anchor that GitHub will. */
function anchoring() {
  const uses = new Map()
  return (heading) => {
    const slug = heading.toLowerCase().replace(/[^\w-]/g, '')
    const earlier = uses.get(slug) ?? 0
    uses.set(slug, earlier + 1)
    return earlier === 0 ? slug : `${slug}-${earlier}`
  }
}

const link = ({ name, anchor }) => `[${name}](#${anchor})`

/** A table, or one line if no member has a summary. */
function membersOf(members) {
  if (members.length === 0) return undefined
  if (!members.some(({ summary }) => summary))
    return `Has ${members.map(({ signature }) => code(signature)).join(', ')}.`
  const rows = members.map(({ signature, summary }) => `| ${cell(code(signature))} | ${cell(summary ?? '')} |`)
  return ['| Member | Meaning |', '|---|---|', ...rows].join('\n')
}

function sectionOf({ name, id, mentions, signatures, summary, example, members }, byId) {
  const related = mentions.filter((other) => other !== id && byId.has(other)).map((other) => byId.get(other))
  const saysMore = (signature) => signature !== `interface ${name}`
  return [
    `### ${name}`,
    ...signatures.filter(saysMore).map(code),
    summary,
    example && `\`\`\`js\n${example}\n\`\`\``,
    membersOf(members),
    related.length > 0 && `See ${related.map(link).join(', ')}.`,
  ]
}

export function pageOf(api) {
  const anchorOf = anchoring()
  const subpaths = api.map(({ name, shared, entries }) => ({
    name,
    shared,
    anchor: anchorOf(name),
    entries: inReadingOrder(entries).map((entry) => ({ ...entry, anchor: anchorOf(entry.name) })),
  }))
  const byId = new Map(subpaths.flatMap(({ entries }) => entries).map((entry) => [entry.id, entry]))
  const index = subpaths.map((subpath) => {
    const values = subpath.entries.filter(({ isValue }) => isValue)
    values.sort((a, b) => compare(a.name.toLowerCase(), b.name.toLowerCase()))
    return `| ${link(subpath)} | ${values.map(link).join(', ')} |`
  })
  const sections = subpaths.flatMap(({ name, shared, entries }) => [
    `## ${name}`,
    shared.length > 0 && `It also exports ${shared.map((id) => link(byId.get(id))).join(', ')}.`,
    ...entries.flatMap((entry) => sectionOf(entry, byId)),
  ])
  const contents = ['| Import from | Functions, classes and constants |', '|---|---|', ...index].join('\n')
  return `${[INTRODUCTION, contents, ...sections].filter(Boolean).join('\n\n')}\n`
}
