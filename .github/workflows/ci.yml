name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
      - run: sudo apt-get update && sudo apt-get install --yes redis-server
      - run: .ci/run
      - name: Install the tarball beside older majors of its peers
        run: npm run check:peers
      - uses: mamba-org/setup-micromamba@v3
      - name: Run the tarball in Next.js, and on Node 24, Bun and Deno
        shell: bash -el {0}
        run: |
          micromamba create --yes --quiet --prefix "$RUNNER_TEMP/env" --channel conda-forge nodejs=24 bun=1.3 deno=2.8
          npm run check:runtimes -- next "$RUNNER_TEMP"/env/bin/{node,bun,deno}
