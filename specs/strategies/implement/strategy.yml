description: Plan the feature in a ticket, write failing tests for it, then build it.

on:
  label: ai-implement

limits: {turns: 100, budget-usd: 10, minutes: 60, attempts: 1}

stages:
  - name: plan
    prompt: |
      The ticket asks for new behaviour. Decide what to build; later stages write the tests and the code.

      Read the code that it will touch, and find the most similar feature that already exists: its names,
      errors, tests and documentation are the pattern to follow. Choose the smallest design that meets the
      ticket, and keep present callers working.

      Where the ticket is silent, choose what a user of this project would expect, and note the choice. Ask
      only if a wrong guess would waste the whole change. If it is too much for one reviewable pull request,
      plan a first part that is useful by itself, and file a ticket for the rest. If the project does this
      already, call `conclude` and say how.

      The next stages see only your summary, so make it the plan: the exact public names and signatures, the
      behaviours to test, including edge cases and errors, the files to change, and what is left out.

  - name: tests
    write: tests
    until: tests-fail
    prompt: |
      Write the tests for the plan, and none of the feature. Later stages cannot change them.

      Put them beside the nearest existing tests, in their style. Give each behaviour in the plan one test,
      through the public interface, with expected values worked out from the ticket. Any sound
      implementation should pass, and a stub should not. Use no network and no clock.

      Where the language allows, look up a new name inside the test, not in an import at the top: a file
      that does not load shows nothing about its assertions. If the ticket changes behaviour that an
      existing test asserts, correct that test now and say so.

      Run them, and check that each fails because the feature is missing, not because of a slip of yours.

  - name: build
    # Not `source`, which leaves out the manifests that declare dependencies. The proof guards the tests.
    write: any
    until: tests-pass
    prompt: |
      Build the feature, so that the new tests pass and all the others still do. Implement the behaviour in
      the plan, not just the cases that are tested, and update the documentation that it makes untrue.
      Leave the tests, and how they are run, as they are. If one is wrong, say so rather than bend the code.

      Prefer the standard library and what the project already uses. Nothing can be installed here, so a new
      dependency works only if it is already present: declare it in the project's manifest, and do not edit
      a lock file by hand. If you need one that is missing, ask for it; do not imitate it or copy it in.

      Run the tests, then read your whole diff once as its reviewer would. Your summary opens the pull
      request: say what now works, the choices that the ticket left to you, any new dependency, and what
      is left out.

outputs: [pull-request, ticket, comment]
