description: Answer a writer's /ask on an issue or a pull request. It changes nothing.
on: {command: /ask}
context: [thread, diff]
limits: {turns: 20, budget-usd: 1}
deny-tools: [run, run_tests]
stages:
  - prompt: Answer the maintainer's question from the code. Name the files and lines that bear your answer out.
outputs: [comment]
