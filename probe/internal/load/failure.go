package load

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// failure is an error that a protocol names itself. Its detail never quotes the server.
type failure struct {
	name, detail string
	// cause, if set, is the transport's error, which gives the name.
	cause error
	// harmless is set when the server is known to have done nothing with the request.
	harmless bool
	// own is set when the fault is the prober's.
	own bool
}

func (f *failure) Error() string { return cmp.Or(f.detail, f.name) }

var (
	errBodyLacksText = &failure{name: recording.Assertion, detail: "the body lacks the expected text"}
	// errExpectedRefusal ends a request early, and well.
	errExpectedRefusal = &failure{}
)

func malformed(detail string) error { return &failure{name: recording.Malformed, detail: detail} }

func badStatus(status int, detail string) error {
	return &failure{name: "http-" + strconv.Itoa(status), detail: detail}
}

// blame records err, which may be nil, as the fate of r.
func blame(r *recording.Request, err error) {
	var named *failure
	switch {
	case err == nil:
	case !errors.As(err, &named):
		fail(r, err)
	case named.cause != nil:
		fail(r, named.cause)
		r.Detail = named.detail
	default:
		r.Error, r.Detail, r.Unsent = named.name, named.detail, named.own
	}
}
