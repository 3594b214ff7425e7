name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Test the kernels on this CPU
        run: cargo test --locked
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: auto
          args: --release --locked --strip --out dist
      - name: Test the wheel
        run: |
          python -m pip install 'pip>=25.1'
          python -m pip install "$(echo dist/*.whl)[all]" --group dev
          python -m pytest --numprocesses auto
      # One abi3 wheel serves every later Python too.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - name: Run the demo on the newest Python, with no extras
        run: |
          python -m pip install dist/*.whl
          python -m snpcore demo
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Build from the sdist and run the demo
        run: |
          python -m pip install dist/*.tar.gz
          python -m snpcore demo
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist
