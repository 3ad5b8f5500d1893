# Keeps one comment up to date with the result of dispatchbench.yml. It can write to pull requests,
# so it checks nothing out, and takes only the comment's text from the other run's files.
name: dispatchbench comment

on:
  workflow_run:
    workflows: [dispatchbench]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency:
  group: dispatchbench-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/download-artifact@v4
        # A run that failed to install has no artifact, and the comment then says so.
        continue-on-error: true
        with:
          name: dispatchbench
          path: ${{ runner.temp }}/dispatchbench
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Comment
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
          HEAD_NAME: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
          RUN_URL: ${{ github.event.workflow_run.html_url }}
          MARK: <!-- dispatchbench -->
        run: |
          repo="repos/$GITHUB_REPOSITORY"
          summary="$RUNNER_TEMP/dispatchbench/summary.md"
          body="$RUNNER_TEMP/comment.md"
          printf '%s\nFrom the code of this pull request at %s. [The run](%s) has the flamegraphs.\n\n' \
            "$MARK" "$HEAD_SHA" "$RUN_URL" > "$body"
          if [ ! -f "$summary" ] || [ -L "$summary" ]; then
            echo "The run left no summary." >> "$body"
          elif [ "$(wc -c < "$summary")" -gt 65000 ]; then
            echo "The summary is too long for a comment, and is on the run's page." >> "$body"
          else
            cat "$summary" >> "$body"
          fi

          # Ask GitHub which pull requests end at this commit. One with newer commits gets its own run.
          gh api --method GET "$repo/pulls" -f state=open -f head="$HEAD_NAME" |
            jq '.[] | select(.head.sha == env.HEAD_SHA) | .number' |
            while read -r number; do
              ours=$(gh api --paginate "$repo/issues/$number/comments" | jq --slurp '
                first(.[][] | select(.user.login == "github-actions[bot]")
                  | select(.body | startswith(env.MARK)) | .id)')
              if [ -n "$ours" ]; then
                gh api --silent --method PATCH "$repo/issues/comments/$ours" -F body=@"$body"
              else
                gh api --silent --method POST "$repo/issues/$number/comments" -F body=@"$body"
              fi
            done
