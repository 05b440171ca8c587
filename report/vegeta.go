package report

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/http"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// vegetaBuffer is how many requests may be buffered while waiting for an earlier one that finished late.
const vegetaBuffer = 1 << 17

// WriteVegeta writes the requests that were sent as vegeta's results in JSON, for its report and
// plot commands. They are numbered again from 0, in order of time, as plot insists on that.
func WriteVegeta(w io.Writer, rec *recording.Recording) error {
	out := bufio.NewWriter(w)
	encoder, attack := vegeta.NewJSONEncoder(out), cmp.Or(words.Plain(rec.Header.Name), "rollprobe")
	var result vegeta.Result
	var seq uint64
	var writeErr error
	err := timeline.EachSent(rec, vegetaBuffer, func(r *recording.Request) {
		if writeErr == nil {
			result = vegetaResult(&rec.Header, r)
			result.Attack, result.Seq = attack, seq
			writeErr, seq = encoder.Encode(&result), seq+1
		}
	})
	return errors.Join(err, cmp.Or(writeErr, out.Flush()))
}

func vegetaResult(header *recording.Header, r *recording.Request) vegeta.Result {
	result := vegeta.Result{
		Code: uint16(r.Status), Timestamp: header.Started.Add(r.Due), Latency: r.End - r.Due,
		BytesIn: r.BytesIn, BytesOut: r.BytesOut, Error: words.Plain(r.Error),
	}
	// vegeta judges by the status code alone, so it would count a truncated 200 as good and an expected 404 as bad.
	switch success := r.Status >= http.StatusOK && r.Status < http.StatusBadRequest; {
	case success && r.Error != "":
		result.Code = 0
	case !success && r.Error == "":
		result.Code = http.StatusOK
	}
	if r.Target < len(header.Load.Targets) {
		result.Method, result.URL = header.Load.Targets[r.Target].Method, header.Load.Targets[r.Target].URL
	}
	return result
}
