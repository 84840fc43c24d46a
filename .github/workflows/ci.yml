name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    container: debian:12 # whose compilers and linters the checks are held to
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
