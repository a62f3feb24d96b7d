description: A comment lands on a line of the diff. One on any other line is refused, and so is a command.
from: ../../../demo/shop
ticket: {title: Simplify split}
change:
  bill.py: |
    def split(cents, people):
        """Each person's share of a bill, in cents."""
        return [cents // people] * people
turns:
  - calls:
      - tool: run
        input: {command: python3 check.py}
      - tool: review_comment
        input: {path: tests/test_bill.py, line: 4, body: No test covers a table of nobody.}
      - tool: review_comment
        input: {path: bill.py, line: 3, body: "With no people, this now divides by zero. Keep the check."}
  - summary: The removed check was what gave a clear error for an empty table.
expect:
  status: succeeded
  review: [bill.py:3]
  changed: []
  findings: [tool.denied]
