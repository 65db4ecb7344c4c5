name: floors

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: floors-${{ github.ref }}
  cancel-in-progress: true

jobs:
  floors:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The tests install the control plane and Helm with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make floors
