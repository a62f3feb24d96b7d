description: The failure shows in the sandbox too, so the change that mends it is proven.
from: ../../../demo/shop
entry: {test: python3 check.py, reports: [junit.xml]}
files:
  tests/test_remainder.py: |
    from bill import split


    def test_shares_add_up():
        assert sum(split(1000, 3)) == 1000
ci-log: "FAILED test_shares_add_up"
turns:
  - tool: edit_file
    input:
      path: bill.py
      old: "[cents // people] * people"
      new: "[cents // people + (n < cents % people) for n in range(people)]"
  - summary: Share out the remainder.
expect:
  status: succeeded
  proof: strong
  changed: [bill.py]
