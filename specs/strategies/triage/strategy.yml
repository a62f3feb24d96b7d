description: Label a new ticket, and answer it with one comment.

on: issue

# Anyone can start it, so it leaves half of the usual day's budget to runs that someone approved.
limits: {turns: 15, budget-usd: 0.5, daily-usd: 25, minutes: 10}

# These stay away even if an entry starts it with a label.
deny-tools: [run, run_tests, ask_person]

labels: [bug, enhancement, documentation, question, needs-info]

stages:
  - name: triage
    prompt: |
      Sort this new ticket, so that a maintainer can act on it without first looking things up.

      Search the code and the documentation for what it names: the error's text, the option, the function.
      Judge by what you find, not by what the ticket calls itself: behaviour that is documented is no bug.
      Apply the one label that says what kind of ticket it is, and another only if it tells a maintainer
      something more. If none fits, apply none.

      Your summary is posted as the only comment, so write it to the reporter, in their language, in a few
      sentences. For a fault, name the file and function most likely at fault, and why. For a question,
      answer it and say where that is written. If nobody could act on the ticket yet, ask for exactly what
      is missing, such as the version, the input or the whole error.

      You ran nothing, so do not say that you reproduced it, and promise no fix or date. If it may be a
      security hole, add no detail: point to the project's way of reporting those in private.

outputs: [labels, comment]
