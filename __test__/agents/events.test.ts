import { agents } from 'hookline'
import { expect, it } from 'vitest'
import { calling } from '../approval/fixtures'
import { collect } from '../support/calls'
import { orchestrator, report, subAgent } from './fixtures'

const outline = ({ type, data }) => (type === 'sub_agent' ? `${data.agent} > ${outline(data.event)}` : type)

it("shows sub-agents' progress in the parent's stream, at any depth", async () => {
  const writer = subAgent('writer', [calling(['report', {}]), 'Written.'], { tools: [report] })
  const editor = subAgent('editor', [calling(['delegate_to_writer', { task: 'Write' }]), 'Edited.'], {
    middleware: [agents({ agents: [writer] })],
  })
  const parent = orchestrator([calling(['delegate_to_editor', { task: 'Edit' }]), 'Done.'], { agents: [editor] })
  const events = await collect(parent.stream('Go'))
  expect(events.map(outline)).toEqual([
    'tool_call',
    'editor > tool_call',
    'editor > writer > tool_call',
    'editor > writer > tool_result',
    'editor > writer > content',
    'editor > tool_result',
    'editor > content',
    'tool_result',
    'content',
    'done',
  ])
  expect(events[6].data).toEqual({
    agent: 'editor',
    toolCallId: events[0].data.id,
    event: { type: 'content', data: 'Edited.' },
  })
})
