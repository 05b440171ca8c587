package clustertest

import (
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rollprobe/rollprobe/report"
)

func TestTheCommandGetsTheRunsIdentity(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	s.apply(must(t, "", binary, "manifests", "rbac", "deploy/web", "-n", s.namespace))
	account, token := "system:serviceaccount:"+s.namespace+":rollprobe", strings.TrimSpace(s.kubectl("create", "token", "rollprobe"))

	// In the context "away", nothing listens at the cluster's address.
	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	if err == nil {
		err = clientcmd.ResolveLocalPaths(config)
	}
	if err != nil {
		t.Fatal(err)
	}
	home := config.Contexts[config.CurrentContext]
	closed := config.Clusters[home.Cluster].DeepCopy()
	closed.Server = "https://127.0.0.1:1"
	config.Clusters["closed"], config.AuthInfos["deployer"] = closed, &api.AuthInfo{Token: token}
	config.Contexts["away"] = &api.Context{Cluster: "closed", AuthInfo: home.AuthInfo}
	kubeconfig := write(t, "kubeconfig", "")
	if err := clientcmd.WriteToFile(*config, kubeconfig); err != nil {
		t.Fatal(err)
	}
	admin := s.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")

	for _, c := range []struct{ flags, user string }{
		{"--context away --cluster " + home.Cluster, admin},
		{"--context away --server " + restConfig.Host + " --user deployer", account},
		{"--token " + token, account},
		{"--as " + account, account},
	} {
		seen := write(t, "seen", "")
		// Helm's own variables would win over any kubeconfig.
		command := `kubectl auth whoami -o 'jsonpath={.status.userInfo.username} ' >` + seen + ` && kubectl get deploy/web -o name >>` + seen +
			` && echo "${KUBECONFIG%%:*}$HELM_KUBECONTEXT" >>` + seen + `; exit 1`
		p := start(t, append([]string{"env", "HELM_KUBECONTEXT=away", binary}, s.runArguments(append(strings.Fields(c.flags), "deploy/web",
			"--kubeconfig", kubeconfig, "--from", "local", "--witness", "off", "--baseline-time", "500ms", "--settle-time", "100ms", "--exec", command)...)...)...)
		p.gives(report.Inconclusive)
		wantText(t, p.stderr.String(), "cluster    "+restConfig.Host+" ("+home.Cluster+")", "user       "+c.user)
		got := strings.Fields(read(t, seen))
		if len(got) != 3 || got[0] != c.user || !strings.HasSuffix(got[2], "kubeconfig") || strings.Contains(p.stderr.String(), token) {
			t.Fatalf("the command saw %q, want %s, the workload and a kubeconfig", got, c.user)
		}
		if _, err := os.Stat(got[2]); err == nil {
			t.Errorf("%s is left behind", got[2])
		}
	}

	// The file holds the token, so it must go even when rollprobe is killed.
	seen := write(t, "seen", "")
	p := s.run("deploy/web", "--token", token, "--exec", `echo "${KUBECONFIG%%:*}" >`+seen+`; sleep 2`)
	eventually(t, time.Minute, "the command", func() bool { return read(t, seen) != "" })
	p.signal(os.Kill)
	eventually(t, time.Minute, "the kubeconfig to go", func() bool {
		_, err := os.Stat(strings.TrimSpace(read(t, seen)))
		return err != nil
	})
}
