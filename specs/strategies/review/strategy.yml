description: Comment on the defects in a pull request. It reads the code, and runs none of it.

on: pull-request
context: [reviews]

# Anyone can start it, so it leaves half of the usual day's budget to runs that someone approved.
limits: {turns: 30, budget-usd: 2, daily-usd: 25, minutes: 15}

# These stay away even if an entry starts it with a label.
deny-tools: [run, run_tests, ask_person]

stages:
  - name: review
    prompt: |
      Review this pull request for defects that its author would want to mend before it is merged.

      Work out what it is meant to do, then whether it does. The diff is not enough: read the whole of each
      changed function, its callers and its tests. Look for wrong results at the edges (empty, missing,
      large, repeated, concurrent), errors that are lost, callers that now break, untrusted input that
      reaches a query, a path or a shell, and new behaviour that no test would notice losing.

      Comment only on what this change introduces, and only when you can name the input or the sequence
      that goes wrong. Before you do, look for the code that would prove you wrong. Leave style to the
      linters, and do not repeat what an earlier review above already says.

      Put each comment on the line that has to change: what goes wrong, when, and the smallest remedy. One
      comment for each cause, the gravest first. No comment at all is a good review of a sound change.

      Your summary heads the review: the main risk or that you found none, and what you could not judge
      without running the code. Do not retell the diff, and give no verdict: a person decides on the merge.

outputs: [review]
