package accesslog

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Drops says how far each dropped request got, by its number.
type Drops = map[uint64]recording.Stage

// mostLogged, for all logs together, is a quarter of the facts that a recording may hold.
const mostLogged = 500_000

// factsOf gives each log's AccessLog, followed by its Logged facts. It closes the logs, which nothing may still be reading into.
func factsOf(logs []*log, drops Drops) (facts []recording.Fact) {
	// nginx's error log may be a file of its own, and explains the lines of any other.
	failures, explained := map[uint64][]line{}, map[uint64]bool{}
	for _, l := range logs {
		for seq, lines := range l.failures {
			if len(lines) > len(failures[seq]) {
				failures[seq] = lines
			}
		}
	}
	logged := make([][]recording.Logged, len(logs))
	for i, l := range logs {
		l.noteTrouble("its temporary file", l.replay(func(found line) {
			if found.Nginx && failures[found.Seq] != nil && found.explain(failures[found.Seq]) {
				explained[found.Seq] = true
			}
			logged[i] = appendNotable(logged[i], found.Logged, drops)
		}))
	}
	for i, l := range logs {
		for seq, lines := range l.failures {
			if _, dropped := drops[seq]; !explained[seq] {
				found := line{Logged: recording.Logged{Seq: seq}, Unfinished: !dropped}
				found.explain(lines)
				logged[i] = appendNotable(logged[i], found.Logged, drops)
			}
		}
		slices.SortFunc(logged[i], compareLogged)
		all := slices.CompactFunc(logged[i], func(a, b recording.Logged) bool { return compareLogged(a, b) == 0 })
		summary, most := l.summary(), mostLogged/len(logs)
		if len(all) > most {
			all, summary.Problem = all[:most], fmt.Sprintf("Only its first %d dropped or retried requests are kept: lower --rate.", most)
		}
		facts = append(facts, recording.Fact{AccessLog: summary})
		for i := range all {
			facts = append(facts, recording.Fact{Logged: &all[i]})
		}
	}
	return facts
}

func (l *log) replay(visit func(line)) error {
	decoder := gob.NewDecoder(io.NewSectionReader(&l.kept, 0, l.kept.Size()))
	for {
		var found line
		if err := decoder.Decode(&found); errors.Is(err, io.EOF) {
			return l.kept.Close()
		} else if err != nil {
			return errors.Join(err, l.kept.Close())
		}
		visit(found)
	}
}

// explain adds what nginx's error log says of the same request. It reports whether any of that was about this line.
func (l *line) explain(failures []line) (used bool) {
	unnamed, next := l.Attempts == nil, 0
	var last line
	for _, failure := range failures {
		switch {
		case failure.limited:
			l.NoBackend, used = false, true
		case failure.NoBackend:
			l.NoBackend, used, last = l.Attempts == nil, true, failure
		case unnamed:
			l.Attempts, l.NoBackend, used, last = append(l.Attempts, failure.Attempts[0]), false, true, failure
		default:
			if at := slices.IndexFunc(l.Attempts[next:], func(a recording.Attempt) bool { return a.Peer == failure.Attempts[0].Peer }); at >= 0 {
				l.Attempts[next+at], next, used = failure.Attempts[0], next+at+1, true
			}
		}
	}
	if unnamed && l.Unfinished && last.Unfinished {
		l.Attempts = append(l.Attempts, recording.Attempt{})
	}
	return used
}

// appendNotable adds a request that was dropped or retried, if the log says anything of it.
func appendNotable(all []recording.Logged, found recording.Logged, drops Drops) []recording.Logged {
	stage, dropped := drops[found.Seq]
	tries := len(found.Attempts)
	if tries < 2 && (!dropped || tries == 0 && !found.NoBackend) || len(all) > mostLogged {
		return all
	}
	if tries > 0 {
		switch last := &found.Attempts[tries-1]; {
		case !dropped && last.Outcome == "":
			last.Outcome = recording.Application
		case dropped && stage != recording.Answered && last.Outcome == recording.Application:
			last.Outcome = "" // a proxy logs the status of an answer that was then cut, or that came too late
		}
	}
	return append(all, found)
}

func compareLogged(a, b recording.Logged) int {
	if order := cmp.Or(cmp.Compare(a.Seq, b.Seq), slices.CompareFunc(a.Attempts, b.Attempts, func(a, b recording.Attempt) int {
		return cmp.Or(strings.Compare(a.Peer, b.Peer), strings.Compare(a.Outcome, b.Outcome))
	})); order != 0 || a.NoBackend == b.NoBackend {
		return order
	} else if a.NoBackend {
		return 1
	}
	return -1
}

func (l *log) summary() *recording.AccessLog {
	upstreams := slices.SortedFunc(maps.Values(l.upstreams), func(a, b recording.Upstream) int {
		return cmp.Or(cmp.Compare(a.First, b.First), strings.Compare(a.Peer, b.Peer))
	})
	return &recording.AccessLog{Source: l.name, Format: l.best.format, Matched: l.matched, Upstreams: upstreams, Problem: l.problem()}
}

func (l *log) problem() string {
	switch {
	case l.token == nil:
		return "The run's requests carry no mark to find them by: run again with --access-log or --mark-requests, and send HTTP through the proxy."
	case len(l.troubles) > 0:
		part := slices.Min(slices.Collect(maps.Keys(l.troubles)))
		return fmt.Sprintf("Not all of it could be read (%s: %s): save it again, and pass the file to 'rollprobe report --access-log'.", part, l.troubles[part])
	case l.matched == 0 && l.unknown:
		return "It has this run's requests in a format that is not known: use the proxy's default format, or JSON with one object a line."
	case l.matched == 0 && l.binary:
		return "It is not text: unpack it, or save it as UTF-8."
	case l.matched == 0:
		return "It has no line of this run: check that the load crosses this proxy, that its access log is on, and that the log covers the run. " +
			"Its format must keep the query, which --access-log and --mark-requests add to, or the User-Agent."
	case l.best.lacks == "" && len(l.upstreams) == 0 && !l.best.failure:
		return "None of its lines names an upstream's address: check that this proxy sends the load on to the pods, and logs where."
	}
	return l.best.lacks
}
