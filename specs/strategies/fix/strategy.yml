description: Reproduce a reported bug with a failing test, then correct its cause.

on:
  label: ai-generated

model: claude-sonnet-5-6
limits: {turns: 60, budget-usd: 5, minutes: 30, attempts: 3}

stages:
  - name: reproduce
    write: tests
    until: tests-fail
    prompt: |
      The ticket reports a bug. Write the smallest test that fails because of it. Do not fix the bug yet:
      the next stage does that, and your test is the evidence that its fix works.

      Read the code that the report is about, and the tests nearest to it. Put your test where those are,
      in their style, so that the suite collects it. Go through the interface that the reporter used, and
      assert the correct behaviour, so that any sound fix passes and the present code does not. Keep it
      deterministic: no network, no clock, no reliance on the order of tests.

      Run it and read the failure. It must fail for the reason in the report, not because of a typo or a
      missing fixture. If an existing test asserts the buggy behaviour, correct it now and say so.

      If the code already behaves correctly, or the report leaves open what correct would be, do not
      invent a failure. Call `conclude` with what you tried and saw, or ask if one answer would settle it.

      In your summary, name the test, say how it fails, and say where you think the cause is.

  - name: fix
    write: code
    until: tests-pass
    prompt: |
      A test now fails because of the bug in the ticket. Make it pass by correcting the cause.

      Trace the failure to where the behaviour first goes wrong, and change that. A special case for the
      test's input, or an exception caught and ignored, is not a fix. Check whether other inputs or callers
      meet the same cause. Keep the change as small as a correct fix allows, in the style of the code around
      it, and leave unrelated things alone: a person will review every line.

      Every test that passed before must still pass, and you cannot change how they are run. You may add
      tests, correct a slip in the new one, or correct an old one that pinned the bug; say so if you do.
      The old tests are run on your fix as they were, and the reviewer is told of each that fails. If the
      ticket describes earlier attempts, work out why they failed before you try again.

      Run the tests before you finish. Your summary opens the pull request: say what was wrong, why this
      change corrects it, and anything that you are unsure of or could not check.

outputs: [pull-request, ticket, comment]
