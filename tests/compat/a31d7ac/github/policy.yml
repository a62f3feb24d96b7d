name: acme
limits: {turns: 50, budget-usd: 4, daily-usd: 40, files: 50, patch-kb: 512, approval-hours: 8}
scan: block
network: host
models: [claude-sonnet-5-6]
allow-providers: [anthropic, bedrock, vertex]
allow-outputs: [pull-request, ticket, comment, labels, review]
allow-actions: [actions/setup-python]
allow-secrets: [DEPS_TOKEN, APP_KEY, DB_PASSWORD]
allow-mcp: [docs__search]
deny-tools: [delete_file]
protect: [migrations/]
ticket-labels: [from-ai]
require: [fix]
defaults:
  instructions: Follow the house style.
