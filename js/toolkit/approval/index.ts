export type { ApprovalRequest, DecidedRequest } from '../../tool-call/approval/requests.js'
export type { InboxOptions, StaffDecision } from './inbox.js'
export { type ToolApproval, type ToolApprovalOptions, toolApproval } from './tool-approval.js'
