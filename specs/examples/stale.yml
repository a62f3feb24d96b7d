description: Close the issues whose reporter never gave the information that was asked for.
on:
  schedule: "17 3 * * *"
  manual: true
  each: {label: needs-info, idle-days: 14, max: 10}
limits: {turns: 6, budget-usd: 0.25}
deny-tools: [ask_person]
stages:
  - prompt: |
      This issue has been waiting for information. If a maintainer's question was never answered, close it:
      say kindly what was missing, and that a reply with it is welcome. Leave your summary empty.
      If it was answered, or nobody asked anything, leave it open and tell the maintainers so in one sentence.
outputs: [comment, close]
