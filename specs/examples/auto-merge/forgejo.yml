description: On /fix-and-merge under a failing dependency update, fix it, and turn on auto-merge if the proof is strong.
use: mend
on: {ci-failed: false, command: /fix-and-merge}  # Forgejo has no event for failed CI
instructions: Read the new version's own source and changelog, which are installed, before you change a call.
after:
  merge:  # the forge waits only for the checks and reviews that your branch rule requires
    proof: strong
    secrets: [MERGE_TOKEN]  # an account's token; a merge that the job's own token schedules never happens
    run: python3 -I ci/auto_merge.py
