export {
  loadSkills,
  type Skill,
  type SkillsMiddleware,
  type SkillsOptions,
  type SkillWarning,
  skills,
} from './skills.js'
