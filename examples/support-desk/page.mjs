// The staff's page. Tenants and models wrote some of what it shows, so every value is escaped.

class Markup extends String {}

const show = (value) =>
  value instanceof Markup ? value : String(value).replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`)

const html = (parts, ...values) =>
  new Markup(String.raw({ raw: parts }, ...values.map((value) => [value].flat().map(show).join(''))))

const table = (headings, rows) =>
  rows.length === 0
    ? html`<p>Nothing yet.</p>`
    : html`<table><tr>${headings.map((heading) => html`<th>${heading}`)}
      ${rows.map((cells) => html`<tr>${cells.map((cell) => html`<td>${cell}`)}`)}</table>`

const dollars = (amount) => (amount === undefined ? 'no price' : `$${amount.toFixed(6)}`)
const describe = ({ name, arguments: args }) => `${name} ${JSON.stringify(args)}`

const buttons = (id) => html`<form method="post"><input type="hidden" name="id" value="${id}">
  <button name="approved" value="yes">Approve</button> <button name="approved" value="no">Deny</button></form>`

export function staffPage({ pending, decided, days, plans }) {
  const inbox = pending.map(({ id, principal, toolCall }) => [principal, describe(toolCall), buttons(id)])
  const decisions = decided.map((each) => [each.principal, describe(each.toolCall), `${each.status} by ${each.by}`])
  const spent = days.map((row) => [row.day, row.principal, row.calls, dollars(row.cost), dollars(row.saved)])
  const left = plans.map(({ tenant, plan, cost }) => [tenant, plan, dollars(cost.used), dollars(cost.remaining)])
  return html`<!doctype html><html lang="en"><meta charset="utf-8"><title>Support desk</title>
    <style>
      body { font: 16px system-ui; max-width: 50rem; margin: 2rem auto }
      table { width: 100%; border-collapse: collapse }
      th, td { padding: 0.4rem; text-align: left; border-bottom: 1px solid #ddd; overflow-wrap: anywhere }
    </style>
    <h1>Support desk</h1>
    <h2>Inbox</h2>${table(['Tenant', 'Request', ''], inbox)}
    <h2>Decided</h2>${table(['Tenant', 'Request', 'Decision'], decisions)}
    <h2>Spend by day</h2>${table(['Day', 'Tenant', 'Calls', 'Cost', 'Saved'], spent)}
    <h2>This month</h2>${table(['Tenant', 'Plan', 'Used', 'Left'], left)}`.toString()
}
