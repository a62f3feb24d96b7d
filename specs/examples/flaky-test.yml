description: Steady the flaky test in a ticket, and prove it by repeated runs.
on: {label: ai-flaky}
limits: {minutes: 60}
stages:
  - write: code
    until: tests-pass
    repeat: 10
    prompt: |
      The ticket names a test that fails at times. Find what varies between runs: a clock, an order, a random
      value, shared state or a race. Remove that cause. A retry, a longer sleep or a weaker assertion is no fix.
outputs: [pull-request, comment]
