version: 1
forge: github
policy: policy.yml
setup: make deps
setup-secrets: [DEPS_TOKEN]
test: make test
dir: app
env: {TZ: UTC}
test-files: [app/checks/]
reports: [out/*.xml]
sandbox: {network: host, read: [~/.m2]}
instructions: Keep changes small.
runs-on: [self-hosted, linux]
write-runs-on: ubuntu-24.04
identity: {app-id: Iv1.example, key-secret: APP_KEY}
container:
  image: python:3.12
  options: --cpus 2
services:
  db:
    image: postgres:17
    env: {POSTGRES_PASSWORD: "${{ secrets.DB_PASSWORD }}"}
    ports: ["5432:5432"]
before:
  - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97
    with: {python-version: "3.12"}
  - {name: Warm up, run: make warm}
strategies:
  fix:
    on: {manual: true}
    limits: {turns: 90, idle-turns: 10, minutes: 20, attempts: 2}
    provider: {kind: bedrock, region: eu-west-1, role: "arn:aws:iam::123456789012:role/ci"}
    mcp:
      docs: {command: docs-server --stdio, tools: [search], env: {DOCS_DIR: docs}}
  implement:
    provider: {kind: vertex, region: europe-west1, project: acme-ci}
  review:
  triage:
    labels: [bug, question]
  improve:
    on: {schedule: "17 3 * * 1"}
    mode: shadow
    score: make size
    score-goal: lower
