//go:build full

package clustertest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPullThatRecoversIsNoFailure(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	dir, image := t.TempDir(), "127.0.0.1:1/late:"+s.namespace
	tools := filepath.Join(os.Getenv("LAB_STATE"), "images")
	must(t, "", tools+"/mkimage", "-name", image, "-o", dir+"/late.tar", "-entrypoint", `["/sample"]`, tools+"/sample:/sample")
	p := s.run("deploy/web", "--set-image", "web="+image)
	p.await("image-pull")
	must(t, "", lab, "import", dir+"/late.tar")
	p.passes(1)
}
