name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # The speed check builds the previous commit.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run

  variants:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.10", cc: gcc, numpy: numpy==1.24.0 }
          - { python: "3.13", cc: clang, numpy: numpy }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.cc == 'clang'
        run: sudo apt-get update && sudo apt-get install -y libomp-dev
      - run: .ci/test-with python
        env:
          CC: ${{ matrix.cc }}
          NUMPY: ${{ matrix.numpy }}
          HCNN_OPENMP: "1"
