"""What the jobs need to know about `lockstep org sync`."""

# The branch of the pull request that updates a repository's generated files. No model is paid to look at it.
SYNC_BRANCH = "lockstep/org-sync"
