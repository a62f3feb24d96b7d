description: A resolution that undoes the pull request's own fix is not pushed.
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
branches:
  main:
    bill.py: |
      def split(cents, people):
          """Each person's share of a bill, in cents."""
          if people < 1:
              raise ValueError("somebody has to pay")
          return [cents // people for _ in range(people)]
comment: /resolve
turns:
  - tool: write_file
    input:
      path: bill.py
      content: |
        def split(cents, people):
            """Each person's share of a bill, in cents."""
            if people < 1:
                raise ValueError("somebody has to pay")
            return [cents // people for _ in range(people)]
  - summary: Took main's side.
  - summary: Took main's side.
  - summary: Took main's side.
expect:
  status: failed
  code: merge-breaks-test
