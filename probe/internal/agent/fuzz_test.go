package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// takeReplies feeds an agent's stream to the prober, and requires that its recording can still be read.
func takeReplies(t *testing.T, stream []byte) {
	var file bytes.Buffer
	l, w := &remote{}, recording.NewWriter(&file, recording.Header{})
	newSender([]*remote{l}, sender.Config{}, time.Now().Add(-time.Minute), w)
	if err := receive(bytes.NewReader(stream), l.handleReply); err == nil || l.have > bytes.Count(stream, []byte("\n")) {
		t.Errorf("got %d batches and %v, want one a line at most, and a reason for the end", l.have, err)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	switch rec, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len())); {
	case err != nil:
		t.Errorf("the agent spoiled the recording: %v", err)
	case !rec.Cut:
		t.Error("the agent ended the recording")
	}
}

func batchLine(t testing.TB, fact recording.Fact, request recording.Request) string {
	s := newServer(time.Now(), abandonAfter)
	s.Fact(fact)
	s.Request(request)
	line, err := json.Marshal(reply{Protocol: Protocol, Number: 1, Batch: s.takeBatch()})
	if err != nil {
		t.Fatal(err)
	}
	return string(line) + "\n"
}

func FuzzReplies(f *testing.F) {
	batch := batchLine(f, recording.Fact{Note: &recording.Note{}}, recording.Request{Seq: 1, Due: time.Second, Start: time.Second, End: 2 * time.Second})
	f.Add(fmt.Appendf(nil, `{"Protocol":%d,"Ping":5,"Now":9}`+"\n%s%[2]s{", Protocol, batch))
	f.Fuzz(takeReplies)
}

// FuzzReplies cannot change a batch without breaking its checksum, so this test builds valid batches.
func FuzzBatches(f *testing.F) {
	const decade = 10 * 365 * 24 * time.Hour
	f.Add(int64(5), int64(9), int64(time.Second), int64(time.Second), []byte(`{"at":1,"check":{"pod":"a"}}`))
	f.Add(int64(5), int64(9), int64(0), int64(0), []byte(`{"end":{}}`))
	f.Add(int64(time.Second), int64(0), int64(decade), int64(0), []byte(`{}`))
	f.Add(int64(5), int64(-2*decade), int64(0), int64(0), []byte(`{}`))
	f.Add(int64(math.MaxInt64), int64(math.MinInt64), int64(0), int64(1), []byte(`{}`))
	f.Fuzz(func(t *testing.T, ping, now, due, took int64, factText []byte) {
		var fact recording.Fact
		_ = json.Unmarshal(factText, &fact) // whatever part of it was understood will do
		request := recording.Request{Due: time.Duration(due), Start: time.Duration(due), End: time.Duration(due + took)}
		takeReplies(t, fmt.Appendf(nil, `{"Protocol":%d,"Ping":%d,"Now":%d}`+"\n%s", Protocol, ping, now, batchLine(t, fact, request)))
	})
}

// FuzzControlMessages sends no load: a Config is prepared, and never run.
func FuzzControlMessages(f *testing.F) {
	f.Add([]byte(`{"Have":1,"Ping":5}` + "\n" + `{"Have":0,"Pods":[{"UID":"a","IP":"127.0.0.1"}]}` + "\n" + `{"Have":9,"Stop":true}` + "\n"))
	f.Add([]byte(`{"Have":1}` + "\n" + `{"Have":-9223372036854775808}` + "\n"))
	f.Add([]byte(`{"Config":{"Load":{"Protocol":"http","Rate":1,"Lanes":"AAE=","Backends":2,"Targets":[{"method":"GET","url":"http://127.0.0.1:1/"}]}}}` + "\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := newServer(time.Now(), abandonAfter)
		sent, received, confirmed := 0, 0, 0
		err := receive(bytes.NewReader(stream), func(o control) error {
			if o.Config != nil {
				_, _ = sender.New(*o.Config, s.epoch, s) // it may refuse, but not panic
			}
			o.Config, confirmed = nil, max(confirmed, o.Have)
			s.batches = append(s.batches, reply{Number: s.discarded + len(s.batches) + 1})
			for _, batch := range s.handleControl(o, reply{}, &sent)[1:] {
				if batch.Number <= received || batch.Number > max(received, confirmed)+1 {
					t.Errorf("got batch %d after %d, with %d confirmed", batch.Number, received, confirmed)
				}
				received = batch.Number
			}
			if s.discarded > confirmed {
				t.Errorf("it forgot %d batches, with %d confirmed", s.discarded, confirmed)
			}
			return nil
		})
		if err == nil {
			t.Error("got no reason for the end")
		}
	})
}
