package load

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestAnAnswerWithOtherHeadersIsMarked(t *testing.T) {
	var count atomic.Int32
	client := newClient(t, configFor(serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(map[int32]string{1: "X-App", 2: "X-App", 3: "Etag", 4: "X-App"}[count.Add(1)], "a")
		if count.Load() == 2 {
			w.Header().Set("Set-Cookie", "a=b")
		}
	})))
	for i, want := range []string{"", "", recording.OtherHeaders, ""} {
		if got := sendOne(client); got.Detail != want || got.Error != "" {
			t.Errorf("answer %d: got %+v, want the detail %q", i+1, got, want)
		}
	}
}

func TestTheFirstRedirectIsReportedWithoutItsQuery(t *testing.T) {
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login?key=hush", http.StatusFound) })
	client := newClient(t, configFor(address))
	var facts log[recording.Fact]
	client.Facts = func(fact recording.Fact) {
		if fact.Sender.Redirect != "" {
			facts.add(fact)
		}
	}
	sendOne(client)
	sendOne(client)
	if got := facts.all(); len(got) != 1 || got[0].Sender.Redirect != address+"/login?key=REDACTED" {
		t.Errorf("facts = %+v", got)
	}
}
