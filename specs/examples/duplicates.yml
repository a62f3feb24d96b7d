description: Tell the author of a new issue if it has been reported before.
on: issue
context: [similar-issues]
limits: {turns: 8, budget-usd: 0.5, daily-usd: 25}
labels: [duplicate]
stages:
  - prompt: |
      If one of the similar issues has the same cause as this one, and not just the same words, apply the label
      and name it by its number, with the reason. Otherwise apply none, and leave your summary empty.
outputs: [labels, comment]
