package report_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

const firstLine = "rollprobe recording 2\n"

// unpacked joins the contents of a file's chunks, by their kind.
func unpacked(t testing.TB, file []byte) map[byte][]byte {
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	contents := map[byte][]byte{}
	for rest := file[len(firstLine):]; len(rest) > 0; {
		end := 5 + binary.BigEndian.Uint32(rest[1:])
		if contents[rest[0]], err = decoder.DecodeAll(rest[5:end], contents[rest[0]]); err != nil {
			t.Fatal(err)
		}
		rest = rest[end:]
	}
	return contents
}

// thinned keeps few requests and few checks, as small inputs fuzz faster.
func thinned(t testing.TB, rec *recording.Recording) map[byte][]byte {
	var file bytes.Buffer
	w := recording.NewWriter(&file, rec.Header)
	for i, fact := range rec.Facts {
		if fact.Event == nil && (fact.Check == nil || i%3 == 0) {
			w.Fact(fact)
		}
	}
	drops := 0
	err := rec.EachRequest(func(r recording.Request) {
		if r.Dropped() && drops < 12 {
			drops++
		} else if r.Seq%100 != 0 {
			return
		}
		w.Request(r)
	})
	if err != nil || w.Flush() != nil {
		t.Fatal(err, w.Flush())
	}
	return unpacked(t, file.Bytes())
}

var jsonNumber = regexp.MustCompile(`:-?\d+`)

// withExtremes replaces numbers with extreme values, which the fuzzer alone seldom makes. Every three bytes of edits choose one.
func withExtremes(text, edits []byte) []byte {
	extremes := []string{":0", ":-1", ":1", ":9223372036854775807", ":-9223372036854775808", ":315360000000000000", ":4611686018427387904", ":1e300", ":1e-300"}
	numbers := jsonNumber.FindAllIndex(text, -1)
	chosen := map[int]string{}
	for ; len(edits) >= 3 && len(numbers) > 0; edits = edits[3:] {
		chosen[int(binary.BigEndian.Uint16(edits))%len(numbers)] = extremes[int(edits[2])%len(extremes)]
	}
	text = slices.Clone(text)
	for i, number := range slices.Backward(numbers) {
		if extreme := chosen[i]; extreme != "" {
			text = slices.Replace(text, number[0], number[1], []byte(extreme)...)
		}
	}
	return text
}

// FuzzReport takes a hostile file with good checksums through the analysis and every output.
func FuzzReport(f *testing.F) {
	seeds := []*recording.Recording{fakerun.Run{Pods: 1, Race: true, Blind: true, Noise: 0.1}.Record(f), fakerun.Run{LoadOnly: true, Noise: 0.1}.Record(f)}
	for _, name := range []string{"crash", "sidecar-order", "no-endpoints", "grace-exceeded", "not-ready", "overload"} {
		data, err := os.ReadFile("testdata/catalog/" + name + "-broken.rec")
		if err != nil {
			f.Fatal(err)
		}
		seeds = append(seeds, fakerun.Read(f, bytes.NewBuffer(data)))
	}
	for _, rec := range seeds {
		seed := thinned(f, rec)
		f.Add(seed['H'], seed['F'], seed['R'], []byte{}, []byte{0, 9, 1})
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, header, facts, requests, headerEdits, factEdits []byte) {
		file := []byte(firstLine)
		for i, content := range [][]byte{withExtremes(header, headerEdits), requests, withExtremes(facts, factEdits)} {
			packed := encoder.EncodeAll(content, nil)
			file = append(binary.BigEndian.AppendUint32(append(file, "HRF"[i]), uint32(len(packed))), packed...)
		}
		rec, err := recording.Read(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return
		}
		r, err := report.Analyze(rec)
		if err != nil {
			t.Fatal(err)
		}
		if explained := sum(r.Findings, func(f report.Finding) int { return f.Dropped }); explained != r.Requests.Dropped {
			t.Errorf("findings count %d drops, want %d", explained, r.Requests.Dropped)
		}
		if err := writeEveryFormat(r); err != nil {
			t.Error(err)
		}
		if err := report.WriteVegeta(io.Discard, rec); err != nil {
			t.Error(err)
		}
	})
}
