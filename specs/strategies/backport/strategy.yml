description: On /backport BRANCH under a merged pull request, propose its change for that branch.
on:
  command: /backport
context: [diff]
limits: {turns: 40, budget-usd: 3}
stages:
  # If git's cherry-pick is clean and passes the tests, the model is never called.
  - name: backport
    write: any
    until: tests-pass
    prompt: |
      A merged pull request has been cherry-picked onto another branch, and that did not work as it was.
      Resolve each conflict, and correct what makes the tests fail.

      Do on this branch what the pull request did, and no more. Adapt its code and its tests to what this
      branch has. Do not bring in other changes that the newer code happens to show. Keep the pull request's
      tests, and never skip or weaken one.

      If the change needs a feature that this branch lacks, or the fault does not exist here, call
      `conclude` and say why.

      In your summary, say how the result differs from the original change, and why.
outputs: [backport, comment]
