description: On /resolve under a pull request with conflicts, push a merge commit that resolves them.
on:
  command: /resolve
context: [diff]
limits: {turns: 40, budget-usd: 3}
stages:
  - name: resolve
    write: any
    until: tests-pass
    prompt: |
      The pull request's base branch has been merged into it, and some files conflict. Resolve each conflict
      so that the result does what both sides set out to do. `git log HEAD^1..HEAD^2 -- PATH` shows what the
      base branch did to a file. Keep the tests of both sides.

      Edit a file that had no conflict only if the tests or the checks fail without that edit. If a file is
      generated, such as a lock file, generate it again if you can.

      If the two sides contradict each other, so that a person has to choose, call `conclude` and explain
      the choice.

      In your summary, say for each conflict what you kept from each side.
outputs: [merge-commit, comment]
