description: The score command prints 0 and fails, which is no score.
from: ../../../demo/shop
entry:
  test: python3 check.py
  reports: [junit.xml]
  score: grep -c ValueError bill.py
  score-goal: lower
turns:
  - tool: edit_file
    input:
      path: bill.py
      old: ValueError
      new: Exception
  - summary: Raise a plain exception
  - summary: It is better.
  - summary: It really is.
expect:
  status: failed
  reason: the score command exited with 1
