name: budget

on:
  schedule:
    - cron: "37 * * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: budget
  cancel-in-progress: false

env:
  POLICY: ${{ github.server_url }}/${{ github.repository }}//policy.yml@${{ github.ref_name }}

jobs:
  budget:
    name: budget
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    environment: sync
    permissions:
      contents: read # the archive
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
        with:
          version: "0.12.4"
          enable-cache: false
      - name: Install lockstep from the committed archive
        run: |
          export UV_NO_CONFIG=1 UV_NO_CACHE=1 UV_PYTHON="$RUNNER_TEMP/lockstep"
          uv venv --no-project --python '>=3.11,<3.15' "$UV_PYTHON"
          uv pip install --no-deps --no-index vendor/lockstep_ci-*.whl
          cd "$UV_PYTHON"/lib/*/site-packages/lockstep/data/requirements/jobs
          uv pip install --no-deps --no-build --require-hashes -r check.txt
      - name: Halt the repositories whose shared budget is spent
        run: >-
          "$RUNNER_TEMP/lockstep/bin/python" -I -m lockstep org budget --policy "$POLICY"
          --org "$GITHUB_REPOSITORY_OWNER" --forge github --url "$GITHUB_SERVER_URL"
        env:
          LOCKSTEP_TOKEN: ${{ secrets.SYNC_TOKEN }}
