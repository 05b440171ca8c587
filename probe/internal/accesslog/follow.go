package accesslog

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/textfile"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// After the load, a log that lacks some requests is waited for until it has been quiet for this long. The kubelet looks
	// for new lines once a second at worst, and Envoy writes them out every 10 s by default (--file-flush-interval-msec).
	quietTime, envoyQuietTime = 2 * time.Second, 11 * time.Second
	// checkEvery is also the time that a complete log is given for error lines, which come on a stream of their own.
	checkEvery = 200 * time.Millisecond
	// longestFinish bounds the wait, and the reading of files. After an interrupt quietTime does.
	longestFinish = 2 * time.Minute
)

// logsOf returns one log for each name, and each source's. A rotated file in another folder may have the same name.
func logsOf(sources []*Source, marker string) (logs []*log, bySource map[*Source]*log) {
	bySource = map[*Source]*log{}
	for _, source := range sources {
		at := slices.IndexFunc(logs, func(l *log) bool { return l.name == source.Name() })
		if at < 0 {
			at, logs = len(logs), append(logs, newLog(source.Name(), marker))
		}
		bySource[source] = logs[at]
	}
	return logs, bySource
}

// Follower reads logs during a run.
type Follower struct {
	logs     []*log
	bySource map[*Source]*log
	stop     context.CancelFunc
	readers  sync.WaitGroup
}

// Follow streams the logs of workloads' pods, which may be rotated or deleted before the run ends. Call Find before it, and Finish after.
func Follow(ctx context.Context, sources []*Source, marker string) *Follower {
	f := &Follower{}
	f.logs, f.bySource = logsOf(sources, marker)
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	for source, l := range f.bySource {
		if source.Path == "" && marker != "" {
			pods := podLogs{source.workload, l, time.Now()}
			f.readers.Go(func() { pods.follow(ctx) })
		}
	}
	return f
}

// Finish reads the files, waits a moment for lines that are still buffered, and returns the facts.
func (f *Follower) Finish(ctx context.Context, good int, drops Drops) []recording.Fact {
	reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestFinish)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(quietTime, cancel) })()
	waiting, stopWaiting := context.WithCancel(ctx)
	for source, l := range f.bySource {
		if source.Path != "" {
			f.readers.Go(func() { l.readFile(reading, source.Path, waiting.Done()) })
		}
	}
	expected := good
	for _, stage := range drops {
		if stage != recording.Connecting {
			expected++
		}
	}
	for began, more := time.Now(), true; more; {
		time.Sleep(checkEvery)
		more = ctx.Err() == nil && reading.Err() == nil && slices.ContainsFunc(f.logs, func(l *log) bool { return l.mayGrow(expected, began) })
	}
	stopWaiting()
	f.stop()
	f.readers.Wait()
	return factsOf(f.logs, drops)
}

func (l *log) mayGrow(expected int, ended time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	quiet := quietTime
	if strings.HasPrefix(l.best.format, "Envoy") {
		quiet = envoyQuietTime
	}
	return l.token != nil && l.matched < expected && min(time.Since(ended), time.Since(l.grew)) < quiet
}

// readFile reads a file to its end. Until enough is closed, it waits there for more. With nil, it does not wait.
func (l *log) readFile(ctx context.Context, path string, enough <-chan struct{}) {
	file, err := os.Open(path)
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = file.Close() })() // this ends a read, even of a pipe
		defer func() { _ = file.Close() }()
		var text io.Reader
		if text, err = textfile.Stream(&growingFile{file, enough}); err == nil {
			err = eachLine(text, func(line []byte) { l.read(line, "") })
		}
	}
	if failed, is := errors.AsType[*os.PathError](err); is {
		err = failed.Err // a recording does not hold the user's folders
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("there was no time left")
	}
	if err != nil {
		l.noteTrouble(l.name, err)
	}
}

type growingFile struct {
	file   *os.File
	enough <-chan struct{}
}

func (g *growingFile) Read(p []byte) (int, error) {
	for {
		if n, err := g.file.Read(p); !errors.Is(err, io.EOF) || g.enough == nil {
			return n, err
		}
		select {
		case <-g.enough:
			g.enough = nil
		case <-time.After(checkEvery / 4):
		}
	}
}

// AddTo reads the logs of a run that is over, and adds their facts to its recording. Call Find before it.
func AddTo(ctx context.Context, rec *recording.Recording, sources []*Source) error {
	drops := Drops{}
	if err := rec.EachRequest(func(r recording.Request) {
		if r.Dropped() {
			drops[r.Seq] = r.Stage
		}
	}); err != nil {
		return err
	}
	logs, bySource := logsOf(sources, rec.Header.Load.Marker)
	for _, source := range sources {
		switch l := bySource[source]; {
		case l.token == nil:
		case source.Path != "":
			l.readFile(ctx, source.Path, nil)
		default:
			// The recording's clock may be another machine's.
			podLogs{source.workload, l, rec.Header.Started.Add(-5 * time.Minute)}.readOnce(ctx)
		}
	}
	rec.Facts = merge(rec.Facts, factsOf(logs, drops), rec.Length)
	return ctx.Err()
}

// merge adds facts about logs at the time given. Of two readings of one source the fuller stays, and no line counts twice.
func merge(facts, more []recording.Fact, at time.Duration) []recording.Fact {
	for i := range more {
		more[i].At = at
	}
	all, fullest := slices.Concat(facts, more), map[string]*recording.AccessLog{}
	for _, fact := range all {
		if log := fact.AccessLog; log != nil && (fullest[log.Source] == nil || log.Matched >= fullest[log.Source].Matched) {
			fullest[log.Source] = log
		}
	}
	// A Logged fact belongs to the AccessLog before it.
	replaced, kept := false, map[uint64][]recording.Logged{}
	return slices.DeleteFunc(all, func(fact recording.Fact) bool {
		if fact.AccessLog != nil {
			replaced = fullest[fact.AccessLog.Source] != fact.AccessLog
			return replaced
		}
		found := fact.Logged
		if found == nil {
			return false
		}
		if replaced || slices.ContainsFunc(kept[found.Seq], func(other recording.Logged) bool { return compareLogged(other, *found) == 0 }) {
			return true
		}
		kept[found.Seq] = append(kept[found.Seq], *found)
		return false
	})
}
