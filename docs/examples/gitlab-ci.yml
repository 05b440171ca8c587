# Gates a merge request on the scenarios in rollouts/. KUBECONFIG is a CI/CD variable of type File.
# The variable ROLLPROBE_GIT_URL is where your copy of rollprobe's repository is.
rollouts:
  image: golang:1.26
  resource_group: rollouts # two runs on one workload would spoil each other
  variables:
    CGO_ENABLED: "0"
  script:
    - git clone --depth 1 "$ROLLPROBE_GIT_URL" /tmp/rollprobe
    - go -C /tmp/rollprobe install ./cmd/rollprobe
    - rollprobe suite rollouts/ --yes --junit results/junit.xml --html results/index.html --record results/
  artifacts:
    when: always
    paths: [results/]
    reports:
      junit: results/junit.xml
