# A tag v<version> builds and tests the engine on every platform, and publishes. Started by hand, it publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: cargo install --locked cargo-audit
      - run: cargo audit
      - name: Everything that the builds install must have a digest in the lockfile
        run: node scripts/complete-lockfile.mjs && git diff --exit-code package-lock.json
      - name: What users install may have no advisory
        run: npm audit --omit=dev
      - name: What builds and tests the release may have no critical one
        run: npm audit --audit-level=critical

  git-install:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        node: [20, 24]
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
      - run: npm run check:git-install

  # In containers, so that the glibc engines need nothing newer than Debian 11 has.
  linux:
    name: linux-${{ matrix.machine.cpu }}-${{ matrix.system.libc }}
    runs-on: ${{ matrix.machine.runner }}
    strategy:
      fail-fast: false
      matrix:
        machine:
          - { cpu: x64, runner: ubuntu-24.04 }
          - { cpu: arm64, runner: ubuntu-24.04-arm }
        system:
          - libc: gnu
            image: node:22-bullseye
            set-up: curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
            rustflags: ""
          - libc: musl
            image: node:22-alpine
            set-up: apk add build-base git openssl redis rustup && rustup-init -y --profile minimal
            rustflags: -C target-feature=-crt-static
    steps:
      - uses: actions/checkout@v7
      - name: Build and test
        env:
          IMAGE: ${{ matrix.system.image }}
          SET_UP: ${{ matrix.system.set-up }}
          RUSTFLAGS: ${{ matrix.system.rustflags }}
        run: >
          docker run --rm --init --env CI --env RUSTFLAGS --volume "$PWD:/hookline" --workdir /hookline "$IMAGE"
          sh -c "$SET_UP && . /root/.cargo/env && npm test"
      - uses: actions/upload-artifact@v7
        with:
          name: linux-${{ matrix.machine.cpu }}-${{ matrix.system.libc }}
          path: dist/*.node
          if-no-files-found: error

  desktop:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2025 }
          - { platform: win32-arm64-msvc, runner: windows-11-arm }
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - uses: dtolnay/rust-toolchain@stable
      - if: runner.os == 'macOS'
        run: brew install redis
      - name: Need no Visual C++ runtime on users' machines
        if: runner.os == 'Windows'
        run: echo 'RUSTFLAGS=-C target-feature=+crt-static' >> "$GITHUB_ENV"
      - run: npm test
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.platform }}
          path: dist/*.node
          if-no-files-found: error

  publish:
    needs: [ci, audit, git-install, linux, desktop]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      # npm trusts this workflow by its identity, and holds no token of ours. That needs npm 11.5.1, which Node 24 has.
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v8
        with:
          path: ${{ runner.temp }}/engines
          merge-multiple: true
      - run: node scripts/set-up.mjs
      - run: node scripts/stage-release.mjs "$RUNNER_TEMP/engines" "$RUNNER_TEMP/release"
      - name: Publish the platform packages first, so that no lockfile is ever written without one
        if: github.event_name == 'push'
        working-directory: ${{ runner.temp }}/release
        run: |
          version=$(node -p "require('./hookline/package.json').version")
          [[ $GITHUB_REF_NAME == "v$version" ]] || { echo "The tag is not v$version" >&2; exit 1; }
          for name in hookline-* hookline; do
            # A run that stopped halfway can be started again.
            npm view "$name@$version" version >/dev/null 2>&1 || npm publish "./$name" --provenance --access public
          done
