package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	kind "sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
)

func TestKindConfigFitsKindsOwnTypes(t *testing.T) {
	file, err := os.Open("../../kind-config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var cluster kind.Cluster
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	if err := decoder.Decode(&cluster); err != nil {
		t.Fatal(err)
	}
	roles := map[kind.NodeRole]int{}
	for _, node := range cluster.Nodes {
		roles[node.Role]++
	}
	if cluster.APIVersion != "kind.x-k8s.io/v1alpha4" || cluster.Kind != "Cluster" ||
		len(roles) != 2 || roles[kind.ControlPlaneRole] != 1 || roles[kind.WorkerRole] < 2 {
		t.Errorf("got %+v, want a v1alpha4 Cluster with a control plane and several workers", cluster)
	}
}

// Without micromamba, install downloads Kubernetes from its release site. Here a folder replaces that site.
func TestInstallChecksTheReleasesChecksums(t *testing.T) {
	site, path := t.TempDir(), t.TempDir()
	for program := range strings.FieldsSeq("bash dirname go mkdir curl awk sha256sum mv rm chmod") {
		found, err := exec.LookPath(program)
		if err == nil {
			err = os.Symlink(found, filepath.Join(path, program))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	release := filepath.Join(site, "v1.34.3/bin/linux", runtime.GOARCH)
	publish := func(name, content string) {
		if err := errors.Join(os.MkdirAll(release, 0o700), os.WriteFile(filepath.Join(release, name), []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for program := range strings.FieldsSeq("kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl") {
		publish(program, program)
		publish(program+".sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(program))))
	}
	install := func() (output string, installed bool) {
		tools := t.TempDir()
		command := exec.Command("./install", "kubernetes")
		command.Env = append(os.Environ(), "PATH="+path, "LAB_TOOLS="+tools, "LAB_KUBERNETES_RELEASES=file://"+site)
		text, err := command.CombinedOutput()
		_, missing := os.Stat(filepath.Join(tools, "bin/kubelet"))
		if (err == nil) != (missing == nil) {
			t.Errorf("install gave %v, and kubelet %v: %s", err, missing, text)
		}
		return string(text), err == nil
	}

	if output, installed := install(); !installed || !strings.Contains(output, "installing from the official release") {
		t.Errorf("it did not install, or did not say so: %s", output)
	}
	publish("kubelet", "tampered")
	if output, installed := install(); installed || !strings.Contains(output, "does not match its checksum") {
		t.Errorf("it took a file with the wrong checksum: %s", output)
	}
}
