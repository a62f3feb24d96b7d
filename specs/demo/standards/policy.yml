name: acme
limits:
  turns: 12
  budget-usd: 2
protect: [migrations/]
