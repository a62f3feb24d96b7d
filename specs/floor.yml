# The layer under every spec. A policy can tighten these rules, and nothing can loosen them.
name: floor

limits:
  turns: 100
  idle-turns: 100
  budget-usd: 100
  daily-usd: 1000
  minutes: 300
  attempts: 10
  files: 200
  patch-kb: 4096
  approval-hours: 24

scan: warn
mode: live
network: host

protect:
  # What a forge or a CI service runs
  - .github/
  - .forgejo/
  - .gitea/
  - .gitlab/
  - .gitlab-ci.yml
  - .circleci/
  - .buildkite/
  - .woodpecker/
  - .woodpecker.y*ml
  - .drone.yml
  - .travis.yml
  - azure-pipelines.y*ml
  - bitbucket-pipelines.yml
  - Jenkinsfile
  # What git, or its hooks, act on
  - .gitmodules
  - .gitattributes
  - .githooks/
  - .husky/
  - .pre-commit-config.yaml
  # lockstep's own files
  - lockstep.yml
  - lockstep.lock
  - .lockstep/
  # Who must review
  - CODEOWNERS
  # What instructs or configures an agent
  - AGENTS.md
  - CLAUDE.md
  - CLAUDE.local.md
  - GEMINI.md
  - .agents/
  - .claude/
  - .codex/
  - .cursor/
  - .cursorrules
  - .clinerules
  - .windsurfrules
  - .mcp.json
  # Keys
  - .env
  - .env.*
  - .netrc
  - .pypirc
  - .ssh/
  - id_rsa*
  - id_ecdsa*
  - id_ed25519*
  - "*.pem"
  - "*.key"
  - "*.p12"
  - "*.pfx"
  - "*.jks"
