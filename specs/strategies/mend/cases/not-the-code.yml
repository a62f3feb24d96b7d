description: Nothing fails in the sandbox, so a change is turned down, and the failure is explained.
from: ../../../demo/shop
entry: {test: python3 check.py, reports: [junit.xml]}
ci-log: "curl: (28) Operation timed out"
turns:
  - tool: write_file
    input: {path: retry.txt, content: Try again.}
  - summary: Nudged CI.
  - tool: conclude
    input: {reason: A download timed out. The tests pass here; run the job again.}
expect:
  status: concluded
  proof: none
