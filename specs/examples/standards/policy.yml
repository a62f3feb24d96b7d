# Ceilings for every repository. Each names this file in its lockstep.yml:
#   policy: https://github.com/acme/standards//policy.yml@main
name: acme

limits:
  turns: 40
  budget-usd: 3
  daily-usd: 30
scan: block
network: loopback
models: [claude-sonnet-5-6]
protect: [migrations/]
deny-keys: [runtime, container.env]
shared-monthly-usd: 2000
teams:
  - {name: payments, repositories: ["pay-*"], shared-monthly-usd: 500}

defaults:
  forge: github
