# Gates a pull request on the scenarios in rollouts/, run on a staging cluster.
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
      - run: go install github.com/rollprobe/rollprobe/cmd/rollprobe@latest
        env:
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
