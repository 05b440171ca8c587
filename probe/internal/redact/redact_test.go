package redact

import "testing"

func TestSecretsAreHidden(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{URL("https://ann:pw@web:8443/a?key=s&b=c=d#s"), "https://web:8443/a?key=REDACTED&b=REDACTED"},
		{URL("http://web/?token"), "http://web/?REDACTED"},
		{URL("http://web/?dG9rZQ=="), "http://web/?REDACTED"},
		{URL("http://ann:p w@web/"), "REDACTED"},
		{Text(`Get "https://ann:p@w@web/a?key=s": EOF`), `Get "https://web/a?REDACTED": EOF`},
		{Text("pull http://web?key=s failed, why?"), "pull http://web?REDACTED failed, why?"},
		{Event("Unhealthy", `Readiness probe failed: Get "http://web/?key=s": connection refused`), "Readiness probe failed: connection refused"},
		{Event("FailedPreStopHook", "Exec lifecycle hook ([sh -c login s]) failed"), "Exec lifecycle hook"},
		{Event("Failed", `Error: failed to create containerd task: OCI runtime create failed: exec: "db -p s": executable file not found in $PATH`),
			"Error: the container's command could not be started (not found in $PATH)"},
		{Text("web-1: CreateContainerError: executable file `/db -p s` not found: No such file or directory"),
			"web-1: CreateContainerError: the container's command could not be started (No such file or directory)"},
		{Text("getting credentials: exec: executable aws not found"), "getting credentials: exec: executable aws not found"},
		{Program("/usr/bin/db\t-p s"), "db"},
		{FirstWord("./bin/db -p s"), "./bin/db"},
		{Program("PASSWORD=s db"), ""},
		{Event("Killing", "Stopping container web"), "Stopping container web"},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}
