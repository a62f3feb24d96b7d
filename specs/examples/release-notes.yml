description: When a version is tagged, put notes on a draft release.
on: {tag: "v*"}
context: [merged-pull-requests, commits]
limits: {turns: 20, budget-usd: 1}
deny-tools: [run, run_tests]
stages:
  - prompt: |
      Your summary is this release's notes, for its users. Put first what they must change, then what is new,
      then what was mended, each with its pull request's number. Leave out what no user would notice.
outputs: [release-notes]
