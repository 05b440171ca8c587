package scenariofile

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

// The tests of package scenarios cover the file format with the real keys.
func TestKeysComeFromTheFlagSet(t *testing.T) {
	reader := Reader(func() Scenario {
		keys := pflag.NewFlagSet("", pflag.ContinueOnError)
		for _, name := range []string{"name", "ip-family", "api-key"} {
			keys.String(name, "", "")
		}
		keys.Lookup("ip-family").Annotations = map[string][]string{"choices": {"ipv4", "ipv6"}}
		keys.Lookup("api-key").Annotations = map[string][]string{"secret": {"true"}}
		return Scenario{Keys: keys}
	})
	path := filepath.Join(t.TempDir(), "gate.yaml")
	if err := os.WriteFile(path, []byte("ipFamily: IPv6\nmatrix: {apiKey: [One, Two]}"), 0o600); err != nil {
		t.Fatal(err)
	}
	all, err := reader.Read(path)
	var got []string
	for _, s := range all {
		got = append(got, fmt.Sprintf("%s: %s %s", s.value("name"), s.value("ip-family"), s.value("api-key")))
	}
	if diff := cmp.Diff([]string{"gate (apiKey=#1): ipv6 One", "gate (apiKey=#2): ipv6 Two"}, got); err != nil || diff != "" {
		t.Errorf("got the error %v (-want +got):\n%s", err, diff)
	}
}
