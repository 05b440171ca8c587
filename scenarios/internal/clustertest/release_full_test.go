//go:build full

package clustertest

import (
	"strings"
	"testing"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	const module = "github.com/rollprobe/rollprobe"
	dir := t.TempDir()
	must(t, "", "bash", "-euc", `mkdir "$1/repo" && git ls-files -z --cached --others --exclude-standard |
		tar --null --ignore-failed-read -cT - | tar -xC "$1/repo" && cd "$1/repo" && git init -q && git add -A &&
		git -c user.name=test -c user.email=test@example.test commit -qm copy`, "-", dir)
	// A module cache of its own, filled from the usual one, keeps this copy out of that. With -trimpath
	// the libraries need not be compiled again, and with cgo, the default, the binary needs this machine's C library.
	cache := strings.TrimSpace(must(t, "", "go", "env", "GOMODCACHE"))
	must(t, "", "env", "-C", dir, "GOBIN="+dir, "GOMODCACHE="+dir+"/modules", "GOPROXY=file://"+cache+"/cache/download",
		"GOPRIVATE="+module, "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=1",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+dir+"/repo.insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"go", "install", module+"/cmd/rollprobe@latest")

	t.Parallel()
	s := goServer(t, oneReplica)
	start(t, append([]string{lab, "laptop", dir + "/rollprobe"}, s.runArguments("deploy/web")...)...).passes(1)
}
