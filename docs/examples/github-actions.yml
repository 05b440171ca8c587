# Gates a pull request on the scenarios in rollouts/, run on a staging cluster.
# The variable ROLLPROBE_GIT_URL is where your copy of rollprobe's repository is.
name: rollouts
on: pull_request
permissions:
  contents: read
concurrency: rollouts # two runs on one workload would spoil each other
jobs:
  rollouts:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: stable
      - name: Build rollprobe
        run: |
          git clone --depth 1 "$ROLLPROBE_GIT_URL" "$RUNNER_TEMP/rollprobe"
          go -C "$RUNNER_TEMP/rollprobe" install ./cmd/rollprobe
        env:
          ROLLPROBE_GIT_URL: ${{ vars.ROLLPROBE_GIT_URL }}
          CGO_ENABLED: "0"
      - name: Roll under load
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_TEXT: ${{ secrets.STAGING_KUBECONFIG }}
        run: |
          printf '%s' "$KUBECONFIG_TEXT" > "$KUBECONFIG"
          rollprobe suite rollouts/ --yes --markdown "$GITHUB_STEP_SUMMARY" \
            --junit results/junit.xml --html results/index.html --record results/
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: rollouts
          path: results/
