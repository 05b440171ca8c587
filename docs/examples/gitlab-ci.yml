# Gates a merge request on the scenarios in rollouts/. KUBECONFIG is a CI/CD variable of type File.
rollouts:
  image: golang:1.26
  resource_group: rollouts # two runs on one workload would spoil each other
  variables:
    CGO_ENABLED: "0"
  script:
    - go install github.com/rollprobe/rollprobe/cmd/rollprobe@latest
    - rollprobe suite rollouts/ --yes --junit results/junit.xml --html results/index.html --record results/
  artifacts:
    when: always
    paths: [results/]
    reports:
      junit: results/junit.xml
