description: File a report of the week's changes, and close the last one.
on: {schedule: "17 6 * * 1"}
context: [merged-pull-requests, commits]
limits: {turns: 15, budget-usd: 1}
deny-tools: [run, run_tests]
stages:
  - prompt: |
      If anything has landed, file one ticket, titled "Weekly report" and today's date. Say what changed for
      users, then give a table of the pull requests by number, then whatever looks risky or unfinished.
outputs: [ticket]
