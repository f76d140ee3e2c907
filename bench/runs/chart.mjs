// Draws lines that rise from zero as an SVG. It has no background, and its colours can be read on white and on black.

const [WIDTH, HEIGHT] = [780, 330]
const PLOT = { left: 52, right: 500, top: 58, bottom: 286 }
const INK = '#768390'

/** Round values from 0 to the first that is at least `most`. */
function ticksUpTo(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5))
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each * 6 >= most)
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => Number((at * step).toPrecision(3)))
}

const asXml = (words) => String(words).replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`)
const text = (x, y, words, style = '') => `<text x="${x}" y="${y}"${style && ` ${style}`}>${asXml(words)}</text>`

/**
 * Each of `lines` is `{ label, colour, values }`, with one value for each step. The y axis reaches at least `yMax`, and
 * `format` writes its values. A line that leaves the chart is labelled where it does.
 */
export function lineChart({ title, subtitle, xLabel, yMax, format, lines }) {
  const steps = lines[0].values.length
  const levels = ticksUpTo(yMax)
  const xOf = (step) => +(PLOT.left + (step / steps) * (PLOT.right - PLOT.left)).toFixed(1)
  const yOf = (value) => +(PLOT.bottom - (value / levels.at(-1)) * (PLOT.bottom - PLOT.top)).toFixed(1)

  const grid = levels.flatMap((level) => [
    `<path d="M${PLOT.left} ${yOf(level)}H${PLOT.right}" stroke="${INK}" stroke-opacity="0.3"/>`,
    text(PLOT.left - 8, yOf(level) + 4, format(level), 'text-anchor="end"'),
  ])
  const marks = ticksUpTo(steps)
    .filter((step) => step <= steps)
    .map((step) => text(xOf(step), PLOT.bottom + 18, step, 'text-anchor="middle"'))

  const drawn = lines.flatMap(({ label, colour, values }) => {
    const shown = [0, ...values].filter((value) => value <= levels.at(-1))
    const points = shown.map((value, step) => `${xOf(step)},${yOf(value)}`).join(' ')
    const leaves = shown.length <= steps
    const [x, y] = [xOf(shown.length - 1), yOf(shown.at(-1))].map(Math.round)
    return [
      `<polyline points="${points}" fill="none" stroke="${colour}" stroke-width="2.5"/>`,
      text(
        x + 8,
        y + (leaves ? 14 : 4),
        leaves ? `${label}, off the chart` : label,
        `fill="${colour}" font-weight="bold"`,
      ),
    ]
  })

  const parts = [
    `<title>${asXml(title)}</title>`,
    text(0, 18, title, 'font-size="16" font-weight="bold"'),
    text(0, 37, subtitle),
    ...grid,
    ...marks,
    text(xOf(steps / 2), HEIGHT - 6, xLabel, 'text-anchor="middle"'),
    ...drawn,
  ]
  const size = `width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}"`
  const style = `font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${INK}"`
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${style}>\n${parts.join('\n')}\n</svg>\n`
}
