description: A change that was asked for is still not committed if it breaks a test.
from: ../../../demo/shop
entry: {test: python3 check.py, reports: [junit.xml]}
ticket: {title: Splitting a bill}
comment: /lockstep add a cent to each share
turns:
  - tool: edit_file
    input: {path: bill.py, old: "[cents // people]", new: "[cents // people + 1]"}
  - summary: Added a cent.
  - summary: Added a cent.
  - summary: Added a cent.
expect:
  status: failed
  reason: passed before the change and now fails
