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
  # Set these three variables. docs/set-up-ci.md in dispatchbench describes them.
  DISPATCHBENCH: git+https://github.com/OWNER/dispatchbench@COMMIT
  TORCH: torch==2.13.0
  FLAGS: --package torch

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # Finding the merge base needs the full history.
          fetch-depth: 0
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        run: python -m pip install "$TORCH" "$DISPATCHBENCH"
      - name: Compare
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          out="$RUNNER_TEMP/dispatchbench"
          read -ra flags <<< "$FLAGS"
          status=0
          dispatchbench compare "$BASE...HEAD" --repo . --out "$out" "${flags[@]}" || status=$?
          if [ ! -f "$out/summary.md" ]; then
            mkdir -p "$out"
            echo "dispatchbench could not compare these commits. The run's log says why." > "$out/summary.md"
          fi
          cat "$out/summary.md" >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - name: Keep the summary and the flamegraphs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: dispatchbench
          path: ${{ runner.temp }}/dispatchbench
