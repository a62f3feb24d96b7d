description: A clean cherry-pick is proven with no model call.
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
branches:
  release-1: {VERSION: '1.0'}
comment: /backport release-1
turns: []
expect:
  status: succeeded
  proof: strong
  changed: [bill.py, tests/test_sum.py]
