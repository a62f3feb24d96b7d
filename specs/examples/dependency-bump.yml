description: When a dependency bot's update fails CI, adapt the code to it.
use: mend
on: {ci-failed: CI, authors: ["dependabot[bot]", "renovate[bot]"]}
instructions: Read the new version's own source and changelog, which are installed, before you change a call.
