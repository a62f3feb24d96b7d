description: The score is strictly better and the tests pass, so the change is kept.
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
      old: somebody has to pay
      new: nobody pays
  - summary: Shorten an error
expect:
  status: succeeded
  proof: strong
  changed: [bill.py]
