forge: forgejo
model: local-coder
fallback: [local-small]
identity: {token-secret: BOT_TOKEN}
ticket-labels: [{id: 7}]
runtime:
  url: https://forge.example/acme/lockstep_ci-0.1.0-py3-none-any.whl
  sha256: "abababababababababababababababababababababababababababababababab"
provider:
  kind: compatible
  url: http://models.example:8080
  secret: MODEL_KEY
  prices:
    local-coder: {input: 1, output: 2, context-tokens: 32000}
    local-small: {input: 0, output: 0}
strategies:
  docs:
    description: Correct a page.
    on: {label: ai-docs}
    stages:
      - prompt: Correct the page that the ticket is about.
        model: local-small
        write: [docs/]
        tools: [read_file, edit_file]
        checks: [make docs]
    outputs: [pull-request, comment]
