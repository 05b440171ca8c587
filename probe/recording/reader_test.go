package recording

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func read(data []byte) (*Recording, error) { return Read(bytes.NewReader(data), int64(len(data))) }

func drawRequest(t *rapid.T) Request {
	span := func(name string, unit time.Duration) time.Duration {
		return time.Duration(rapid.Int64Range(0, int64(720*time.Hour/unit)).Draw(t, name)) * unit
	}
	text := rapid.OneOf(rapid.SampledFrom([]string{"", EOF, "\xff\x00"}), rapid.String())
	r := Request{
		Seq: rapid.Uint64().Draw(t, "seq"), Due: span("due", time.Microsecond), ConnectionAge: span("age", time.Millisecond),
		Lane: Lane(rapid.IntRange(0, 1).Draw(t, "lane")), Stage: Stage(rapid.IntRange(0, 3).Draw(t, "stage")),
		Reused: rapid.Bool().Draw(t, "reused"), Unsent: rapid.Bool().Draw(t, "unsent"), StaleNAT: rapid.Bool().Draw(t, "stale"),
		Status: rapid.IntRange(0, 999).Draw(t, "status"), BytesIn: rapid.Uint64().Draw(t, "in"), BytesOut: rapid.Uint64().Draw(t, "out"),
		Target: rapid.IntMin(0).Draw(t, "target"), Source: rapid.IntMin(0).Draw(t, "source"),
		Error: text.Draw(t, "error"), Detail: text.Draw(t, "detail"), Pod: text.Draw(t, "pod"), Peer: text.Draw(t, "peer"),
	}
	r.Start = r.Due + span("lag", time.Microsecond)
	r.End = r.Start + span("latency", time.Microsecond)
	return r
}

func TestRoundTrip(t *testing.T) {
	t.Parallel()
	requests := rapid.SliceOfN(rapid.Custom(drawRequest), 0, 30)
	for seed := range 100 {
		want := sample()
		want.Requests = requests.Example(seed)
		want.Facts[8].Note.Text = rapid.String().Example(seed)
		rec, err := read(want.encode(t))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if diff := want.diff(contentsOf(t, rec)); diff != "" {
			t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
		}
	}
}

func TestConcurrentWritersOverManyChunks(t *testing.T) {
	t.Parallel()
	const writers, each = 4, 8000
	var file bytes.Buffer
	var group sync.WaitGroup
	w := NewWriter(&file, Header{})
	for first := range uint64(writers) {
		group.Go(func() {
			for seq := first; seq < writers*each; seq += writers {
				w.Request(Request{Seq: seq, Pod: strconv.FormatUint(seq%50, 10)})
			}
		})
	}
	group.Wait()
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	rec, err := read(file.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	requests, right := contentsOf(t, rec).Requests, map[uint64]bool{}
	for _, r := range requests {
		if r.Pod == strconv.FormatUint(r.Seq%50, 10) {
			right[r.Seq] = true
		}
	}
	if len(requests) != writers*each || len(right) != len(requests) || len(rec.chunks) < 2 {
		t.Errorf("got %d requests, %d right, in %d chunks, want %d in several", len(requests), len(right), len(rec.chunks), writers*each)
	}
}

func TestCutAtEveryByte(t *testing.T) {
	t.Parallel()
	whole := sample()
	data, kept := whole.encode(t), -1
	for size := 1; size < len(data); size++ {
		rec, err := read(data[:size])
		if errors.Is(err, errCutAtStart) && kept < 0 {
			continue
		}
		if err != nil || !rec.Cut {
			t.Fatalf("cut at %d: got %+v, %v, want it open and marked cut", size, rec, err)
		}
		got := contentsOf(t, rec)
		count := len(got.Facts) + len(got.Requests)
		if count == kept {
			continue
		}
		want := contents{whole.Header, whole.Facts[:len(got.Facts)], whole.Requests[:len(got.Requests)]}
		if diff := want.diff(got); diff != "" || count < kept {
			t.Fatalf("cut at %d: got %d items after %d (-want +got):\n%s", size, count, kept, diff)
		}
		kept = count
	}
	if want := len(whole.Requests) + len(whole.Facts)/2; kept != want {
		t.Errorf("got %d items with only the last chunk cut, want %d", kept, want)
	}
}

func TestDamageNeverPassesForAWholeRecording(t *testing.T) {
	t.Parallel()
	want, random := sample(), rand.New(rand.NewPCG(1, 1))
	whole := want.encode(t)
	for at := len(magic) + 2; at < len(whole); at++ {
		data := bytes.Clone(whole)
		data[at] ^= 1 << random.IntN(8)
		switch rec, err := read(data); {
		case err != nil && !strings.Contains(err.Error(), "record a new one"):
			t.Errorf("byte %d: got %v, want a remedy", at, err)
		case err == nil && !rec.Cut && want.diff(contentsOf(t, rec)) != "":
			t.Errorf("byte %d: the damage changed the contents unnoticed", at)
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                              "the file is empty",
		`{"version": 1}`:                "not a rollprobe recording",
		"\x1f\x8b\x08\x00":              "not a rollprobe recording",
		magic + "0\n":                   "not a rollprobe recording",
		magic + "3\nH\x00\x00":          "upgrade rollprobe",
		magic + "1\nH\xff\xff\xff\xff.": "damaged at byte 22",
	} {
		if _, err := read([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Open(t.TempDir()); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a folder: got %v", err)
	}
}

func TestSmallFilesThatUnpackToTooMuchAreRefused(t *testing.T) {
	t.Parallel()
	var long requestEncoder
	long.add(Request{Detail: strings.Repeat("x", 1<<20)})
	for name, c := range map[string]struct {
		kind    byte
		content string
		times   int
		want    string
	}{
		"many facts":  {factChunk, strings.Repeat("{}", 50_000), 3, "too large (it holds too many facts)"},
		"large facts": {factChunk, strings.Repeat(" ", 12<<20), 1, "too large (it holds too many facts)"},
		"long texts":  {requestChunk, string(long.data), 100, "too large (it unpacks to more"},
		"a long name": {factChunk, `{"pod":{"name":"` + strings.Repeat("x", maxName+1) + `"}}`, 1, "a name is too long"},
	} {
		var file bytes.Buffer
		w := NewWriter(&file, Header{})
		start := file.Len()
		w.writeChunk(c.kind, []byte(c.content))
		data := append(file.Bytes(), bytes.Repeat(file.Bytes()[start:], c.times-1)...)
		if _, err := read(data); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestWriterKeepsItsFirstError(t *testing.T) {
	t.Parallel()
	reader, out := io.Pipe()
	_ = reader.Close()
	w := NewWriter(out, Header{})
	w.Request(Request{})
	if err := w.Flush(); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want the write's error", err)
	}
}

// Checksums keep a fuzzer out of the decoders, so the data is also tried as each kind of chunk.
func FuzzRead(f *testing.F) {
	var rows requestEncoder
	for _, r := range sample().Requests {
		rows.add(r)
	}
	f.Add(rows.data)
	f.Add(sample().encode(f))
	f.Add([]byte(`{"at":1,"end":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		files := [][]byte{data}
		for _, kind := range []byte{factChunk, requestChunk} {
			var file bytes.Buffer
			NewWriter(&file, Header{}).writeChunk(kind, data)
			files = append(files, file.Bytes())
		}
		for _, file := range files {
			rec, err := read(file)
			if err != nil {
				continue
			}
			for _, r := range contentsOf(t, rec).Requests {
				if r.Due < 0 || r.Start < r.Due || r.End < r.Start || r.End > rec.Length {
					t.Errorf("got %+v in a recording of %s, want its times in order", r, rec.Length)
				}
			}
		}
	})
}
