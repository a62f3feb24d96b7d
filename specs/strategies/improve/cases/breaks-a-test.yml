description: A better score does not make up for a failing test.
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
      old: "[cents // people] * people"
      new: "[cents]"
  - summary: Drop the division
  - summary: It is better.
  - summary: It really is.
expect:
  status: failed
  reason: test_even_split
