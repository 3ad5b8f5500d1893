# Compares a pull request with its merge base. It runs the pull request's code, so it has no
# secrets and can write nothing. dispatchbench-comment.yml posts the result.
name: dispatchbench

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: dispatchbench-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  # Set these four variables. docs/set-up-ci.md in dispatchbench describes them.
  DISPATCHBENCH: git+https://github.com/OWNER/dispatchbench@COMMIT
  TORCH: torch==2.13.0
  FLAGS: --package torch
  BUILD: ""

jobs:
  compare:
    runs-on: ubuntu-latest
    # Raise this if you set BUILD to a long build.
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # Finding the merge base needs the full history.
          fetch-depth: 0
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
          submodules: ${{ env.BUILD != '' && 'recursive' || 'false' }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        run: |
          python -m pip install "$TORCH" "$DISPATCHBENCH" setuptools pytest
          if [ -n "$BUILD" ]; then
            sudo apt-get update -qq && sudo apt-get install -qq valgrind
          fi
      - name: Restore the binaries of earlier runs
        id: snapshots
        if: env.BUILD != ''
        uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/snapshots
          key: dispatchbench-${{ env.TORCH }}-${{ hashFiles('.github/workflows/dispatchbench.yml') }}-${{ github.event.pull_request.base.sha }}
      - name: Compare
        shell: bash
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          export DISPATCHBENCH_BUILD="$BUILD" DISPATCHBENCH_SNAPSHOTS="$RUNNER_TEMP/snapshots"
          out="$RUNNER_TEMP/dispatchbench"
          read -ra flags <<< "$FLAGS"
          status=0
          dispatchbench compare "$BASE...HEAD" --repo . --out "$out" "${flags[@]}" 2>&1 |
            tee "$RUNNER_TEMP/log" || status=$?
          if [ ! -f "$out/summary.md" ]; then
            mkdir -p "$out"
            if grep -q "differ in native code" "$RUNNER_TEMP/log"; then
              why="It changes native code, and this workflow has no \`BUILD\` command to build both sides with."
            else
              why="dispatchbench could not compare these commits."
            fi
            {
              printf '### This pull request was not measured\n\n%s\n\n' "$why"
              # The indent makes a code block, so the error's text stays text.
              sed -n '/^dispatchbench: /,$p' "$RUNNER_TEMP/log" | cut -c 1-1000 | sed -n '1,40s/^/    /p'
            } > "$out/summary.md"
          fi
          if [ -d "$DISPATCHBENCH_SNAPSHOTS/logs" ]; then
            cp -r "$DISPATCHBENCH_SNAPSHOTS/logs" "$out/build-logs"
          fi
          cat "$out/summary.md" >> "$GITHUB_STEP_SUMMARY"
          # The status is 0 only if the outcome is clear, unless FLAGS has --allow-unproven.
          exit "$status"
      - name: Keep the binaries
        if: ${{ !cancelled() && env.BUILD != '' && steps.snapshots.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@v4
        with:
          path: ${{ runner.temp }}/snapshots
          key: ${{ steps.snapshots.outputs.cache-primary-key }}
      - name: Keep the summary and the flamegraphs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: dispatchbench
          path: ${{ runner.temp }}/dispatchbench
