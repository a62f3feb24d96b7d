# The layer under every spec. A policy can tighten these rules, and nothing can loosen them.
# Its ceiling on each limit is declared with that limit, in the runtime's plan.py.
name: floor

scan: warn
mode: live
network: host
effort: max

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
