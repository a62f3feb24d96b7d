description: Fix a dependency bot's failing update, and turn on auto-merge if the proof is strong.
use: mend
on: {ci-failed: CI, authors: ["dependabot[bot]", "renovate[bot]"]}
instructions: Read the new version's own source and changelog, which are installed, before you change a call.
after:
  merge:  # the forge waits only for the checks and reviews that your branch rule requires
    proof: strong
    permissions: {contents: write, pull-requests: write}
    run: python3 -I ci/auto_merge.py
