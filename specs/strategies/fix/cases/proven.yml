description: A test goes from red to green, so the change is proposed.
from: ../../../demo/shop
entry: {test: python3 check.py, reports: [junit.xml]}
ticket:
  title: Splitting a bill loses a cent
  body: Three people split $10.00 and pay $3.33 each, so the shop is a cent short.
turns:
  - tool: write_file
    input:
      path: tests/test_remainder.py
      content: |
        from bill import split


        def test_shares_add_up():
            assert sum(split(1000, 3)) == 1000
  - summary: test_shares_add_up gets 999. split() drops the remainder.
  - tool: edit_file
    input:
      path: bill.py
      old: "[cents // people] * people"
      new: "[cents // people + (n < cents % people) for n in range(people)]"
  - summary: The first few people now pay a cent more.
expect:
  status: succeeded
  proof: strong
  changed: [bill.py, tests/test_remainder.py]
