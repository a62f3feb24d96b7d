description: An equal score is not an improvement.
from: ../../../demo/shop
entry:
  test: python3 check.py
  reports: [junit.xml]
  score: wc -c < bill.py
  score-goal: lower
turns:
  - tool: edit_file
    input:
      path: bill.py
      old: people < 1
      new: 1 > people
  - summary: Turn a comparison round
  - summary: It is better.
  - summary: It really is.
expect:
  status: failed
  reason: has to be lower than
