package main

import (
	"strings"
	"testing"
)

func TestResultsLostToAFullDiskAreNoPass(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--record", "--json"} {
		got := invoke(t, "load", serveLoad(t, answerWell), "--duration", "1ms", flag, "/dev/full")
		if said := strings.Join(strings.Fields(got.out+got.err), " "); got.code != 3 || !strings.Contains(said, "no space left") {
			t.Errorf("%s: got %+v, want exit 3 and the cause", flag, got)
		}
	}
}
