// Reads what each subpath exports, with TypeScript's own checker.

import { resolve } from 'node:path'
import { SyntaxKind } from 'typescript/ast'
import { API, ModifierFlags, SymbolFlags, TypeFormatFlags } from 'typescript/sync'

const HIDDEN = ModifierFlags.Private | ModifierFlags.Protected

const oneLine = (text) => text.replace(/\s+/g, ' ').trim()

/** A declaration on one line, without its comments and what only the compiler needs. */
const signatureOf = (text) =>
  oneLine(text.replace(/\/\*\*[\s\S]*?\*\//g, ''))
    .replace(/^(export )?(declare )?|;$/g, '')
    .replace(/import\(.*?\)\.|\bprotocol\./g, '')
    .replaceAll('; }', ' }')
    .replaceAll('"', "'")

const nodesOf = (symbol) => symbol.declarations.map((handle) => handle.resolve())
const targetOf = (checker, symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
const isOurs = (node) => !node.getSourceFile().fileName.includes('/node_modules/')

function documentationOf(checker, symbol) {
  const tags = checker.getJsDocTagsOfSymbol(symbol)
  const deprecated = tags.find(({ name }) => name === 'deprecated')
  return {
    summary: oneLine(
      `${checker.getDocumentationCommentOfSymbol(symbol)} ${deprecated ? `Deprecated. ${deprecated.text ?? ''}` : ''}`,
    ),
    example: tags.find(({ name }) => name === 'example')?.text?.trim(),
  }
}

/** Its own members, and those that it inherits from a type that has no entry. */
function membersOf(checker, symbol, exported) {
  const isListedElsewhere = ({ parent }) => {
    const owner = parent.name && checker.getSymbolAtLocation(parent.name)
    return owner !== symbol && exported.has(owner)
  }
  const isShown = (node) =>
    isOurs(node) &&
    node.kind !== SyntaxKind.TypeParameter &&
    !(node.modifierFlags & HIDDEN) &&
    [SyntaxKind.Identifier, SyntaxKind.StringLiteral, undefined].includes(node.name?.kind) &&
    !isListedElsewhere(node)
  const members = [
    symbol.getMembers().get('__constructor'),
    ...(symbol.flags & SymbolFlags.Class ? symbol.getExports().values() : []),
    ...checker.getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol)),
  ]
  return members.filter(Boolean).flatMap((member) =>
    nodesOf(member)
      .filter(isShown)
      .map((node, at) => ({
        signature: signatureOf(node.getText()),
        summary: at === 0 ? documentationOf(checker, member).summary : '',
      })),
  )
}

/** The members of a constant that only gathers functions under one name. */
function gatheredBy(checker, symbol) {
  return checker.getPropertiesOfType(checker.getTypeOfSymbol(symbol)).map((member) => {
    const type = checker.getTypeOfSymbol(member)
    const original = type.getSymbol()
    return {
      signature: signatureOf(`${member.name}: ${checker.typeToString(type, undefined, TypeFormatFlags.NoTruncation)}`),
      summary: documentationOf(checker, member).summary || (original && documentationOf(checker, original).summary),
    }
  })
}

/** The symbols of the types that are named under `node`. */
function typesNamedIn(checker, node) {
  const name =
    node.kind === SyntaxKind.ExpressionWithTypeArguments ? node.expression : (node.typeName ?? node.qualifier)
  const symbol = name && checker.getSymbolAtLocation(name)
  const inner = Array.from(node.childrenIter(), (child) => typesNamedIn(checker, child)).flat()
  return symbol ? [targetOf(checker, symbol), ...inner] : inner
}

function entryOf(checker, name, symbol, exported) {
  const nodes = nodesOf(symbol)
  const hasMembers = Boolean(symbol.flags & (SymbolFlags.Class | SymbolFlags.Interface))
  const gathers = nodes[0].kind === SyntaxKind.VariableDeclaration && nodes[0].type?.kind === SyntaxKind.TypeLiteral
  const textOf = (node) => {
    if (node.kind === SyntaxKind.VariableDeclaration) return `const ${gathers ? name : node.getText()}`
    return hasMembers ? node.getSourceFile().text.slice(node.getStart(), node.members.pos - 1) : node.getText()
  }
  return {
    name,
    id: symbol.id,
    mentions: [...new Set(nodes.flatMap((node) => typesNamedIn(checker, node)))].map(({ id }) => id),
    file: nodes[0].getSourceFile().fileName,
    position: nodes[0].pos,
    isValue: Boolean(symbol.flags & SymbolFlags.Value),
    signatures: [...new Set(nodes.map((node) => signatureOf(textOf(node))))],
    ...documentationOf(checker, symbol),
    members: gathers ? gatheredBy(checker, symbol) : hasMembers ? membersOf(checker, symbol, exported) : [],
  }
}

/** Gives each of `subpaths` its `entries`. What several of them export has its entry in the first, and its id under `shared` in the rest. */
export function readApi(subpaths) {
  const api = new API()
  try {
    const files = subpaths.map(({ file }) => resolve(file))
    const program = api.createProgram(files, api.parseConfigFile(resolve('tsconfig.json')).options)
    const { checker } = program.getProject()
    const exports = checker.getSymbolOfSourceFile(files).map((module) =>
      checker.getExportsOfModule(module).map((each) => ({
        name: each.name,
        symbol: targetOf(checker, each),
      })),
    )
    const exported = new Set(exports.flat().map(({ symbol }) => symbol))
    const done = new Set()
    return subpaths.map(({ name }, at) => {
      const shared = exports[at].filter(({ symbol }) => done.has(symbol)).map(({ symbol }) => symbol.id)
      const own = exports[at].filter(({ symbol }) => !done.has(symbol))
      for (const { symbol } of own) done.add(symbol)
      return { name, shared, entries: own.map((each) => entryOf(checker, each.name, each.symbol, exported)) }
    })
  } finally {
    api.close()
  }
}
