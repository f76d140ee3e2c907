export { type ToolApprovalOptions, toolApproval } from './tool-approval.js'
