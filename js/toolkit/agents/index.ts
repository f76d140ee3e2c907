export { addArtifact } from '../../agent/artifacts.js'
