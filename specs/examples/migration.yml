description: By hand, move every use of one thing to another.
on:
  manual: true
  inputs:
    from: What the code uses now
    to: What it should use
limits: {turns: 100, budget-usd: 10, max-open: 1}
stages:
  - write: any
    change: optional
    until: tests-pass
    prompt: |
      Move every use of the input `from` to the input `to`, in code, tests and documentation, and keep the
      behaviour. The first line of your summary is the pull request's title; list what you could not move.
outputs: [pull-request]
