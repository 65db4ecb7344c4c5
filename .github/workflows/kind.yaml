name: kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: kind-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kind-test:
    # The runner's image has docker, kind, helm and kubectl.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The tests install a kube-scheduler of their own with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make kind-test
