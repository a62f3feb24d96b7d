description: When CI fails on a branch, reproduce the failure and push what mends it.
on:
  ci-failed: CI
context: [ci-log, diff]
limits: {turns: 40, budget-usd: 3, attempts: 2, max-open: 1}
# Nobody asked for this run, so nobody is waiting to answer it.
deny-tools: [ask_person]
stages:
  - name: mend
    # Not `code`, which leaves out the manifests. The proof guards the tests.
    write: any
    until: tests-mended
    prompt: |
      CI failed on this commit. Find the first real error in its log, and reproduce it here.

      If it fails here too, correct the cause, and keep what the branch set out to do. After a dependency
      was updated, adapt the code to the new version; do not go back to the old one. Change a test only
      where the branch meant to change what it asserts, and say so. Never skip or delete one.

      If it passes here, run it a few more times, and read the log for what differed: a time-out, a
      download, a missing secret, the order of tests. If it is flaky, or not the code's fault, change
      nothing, and call `conclude` with the evidence and what a person should do next.

      Your summary is posted for the branch's author. Its first line is the commit's subject, so keep it
      short. After it, say what was wrong and why this mends it.
outputs: [push, pull-request, comment]
