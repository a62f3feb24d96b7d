description: Each week, propose a fix for the gravest code-scanning alert (GitHub only).
on: {schedule: "17 4 * * 3", manual: true}
context: [alerts]
limits: {max-open: 1}
deny-tools: [ask_person]
stages:
  - write: code
    change: optional
    until: tests-pass
    prompt: |
      Take the gravest alert that is real, and correct its cause, with a test. Do not silence the scanner.
      Others may read your summary before the fix is released, so say what you changed, not how to exploit it.
outputs: [pull-request]
