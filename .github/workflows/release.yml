# Builds the program and the wheels of every platform, and tries them on that platform's own machine. The packages are
# left as the run's artifacts: nothing is published.
name: release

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
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        platform: [linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64]
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: make "dist-$PLATFORM" "unit-tests-$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.platform }}
          path: dist/
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: unit-tests-${{ matrix.platform }}
          path: |
            build/platforms/${{ matrix.platform }}/onnxq_tests
            build/platforms/${{ matrix.platform }}/onnxq_tests.exe
          if-no-files-found: error

  models:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements/newest.txt
      - name: Write the models whose variants are compared
        shell: python
        env:
          PYTHONPATH: tests/e2e
        run: |
          from harness import save
          from test_golden import MODELS

          for name, make in MODELS.items():
              save(make(), "models", name)
      - uses: actions/upload-artifact@v4
        with:
          name: models
          path: models/
          if-no-files-found: error

  run:
    needs: [build, models]
    runs-on: ${{ matrix.machine }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, machine: ubuntu-24.04 }
          - { platform: linux-aarch64, machine: ubuntu-24.04-arm }
          - { platform: windows-x86_64, machine: windows-2025 }
          - { platform: macos-arm64, machine: macos-15 }
    env:
      MODES: fp16 q8 int8 uint8 q4 q4f16 bnb4 q2 q2f16
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v5
        with:
          pattern: "*-${{ matrix.platform }}"
          merge-multiple: true
      - uses: actions/download-artifact@v5
        with:
          name: models
          path: models
      - name: Unit tests
        run: chmod +x onnxq_tests* && ./onnxq_tests --gtest_brief=1
      - name: The program and the wheel write the same bytes
        run: |
          read -ra modes <<<"$MODES"
          if [ "$RUNNER_OS" = Windows ]; then python -m zipfile -e onnxq-*.zip .; else tar -xzf onnxq-*.tar.gz; fi
          programs=(onnxq-*/onnxq*)
          "${programs[0]}" quantize models -o output --modes "${modes[@]}"
          wheels=(onnxq-*-abi3-*.whl)
          pip install --only-binary :all: "${wheels[0]}[verify]"
          onnxq quantize models -o of-wheel --modes "${modes[@]}"
          diff -r output of-wheel
          onnxq verify models/decoder.onnx output/decoder_fp16.onnx
      - uses: actions/upload-artifact@v4
        with:
          name: output-${{ matrix.platform }}
          path: output/
          if-no-files-found: error

  same-bytes:
    needs: run
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: output-*
      - run: for folder in output-*; do diff -r output-linux-x86_64 "$folder"; done
