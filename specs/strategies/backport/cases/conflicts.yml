description: The model is asked about a conflict, and may not leave its markers.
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
  release-1:
    bill.py: |
      def split(cents, people):
          """Each person's share of a bill, in cents."""
          if people < 1:
              raise ValueError("somebody has to pay")
          return [cents // people for _ in range(people)]
comment: /backport release-1
turns:
  - summary: Nothing to do.
  - tool: write_file
    input:
      path: bill.py
      content: |
        def split(cents, people):
            """Each person's share of a bill, in cents."""
            if people < 1:
                raise ValueError("somebody has to pay")
            return [cents // people + (n < cents % people) for n in range(people)]
  - summary: The branch builds the list in a loop, so the new line replaces that loop.
expect:
  status: succeeded
  proof: strong
  changed: [bill.py, tests/test_sum.py]
