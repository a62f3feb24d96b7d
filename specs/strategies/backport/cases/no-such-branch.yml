description: A branch that does not exist costs no model call.
from: ../../../demo/shop
entry: {test: python3 check.py, reports: [junit.xml]}
ticket: {title: Give the remainder to the first people}
change:
  bill.py: |
    def split(cents, people):
        """Each person's share of a bill, in cents."""
        if people < 1:
            raise ValueError("somebody has to pay")
        return [cents // people + (n < cents % people) for n in range(people)]
  tests/test_sum.py: |
    from bill import split


    def test_sum():
        assert sum(split(10, 3)) == 10
merged: true
comment: /backport release-9
turns: []
expect:
  status: blocked
  code: backport-branch-missing
