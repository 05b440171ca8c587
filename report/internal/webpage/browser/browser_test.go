// Package browser_test drives the HTML report in headless Chromium.
package browser_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

var browser context.Context

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		return
	}
	stop, err := startBrowser()
	if err != nil {
		fmt.Fprintln(os.Stderr, "these tests need chromium on PATH, or else -short:", err)
		os.Exit(1)
	}
	defer stop()
	m.Run()
}

func startBrowser() (stop func(), err error) {
	var path string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err = exec.LookPath(name); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 1400), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	var stopBrowser func()
	browser, stopBrowser = chromedp.NewContext(allocator)
	stop = func() { stopBrowser(); stopAllocator() }
	if err := chromedp.Do(browser, chromedp.Navigate("about:blank")); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func analyze(t *testing.T, run fakerun.Run) *report.Report {
	t.Helper()
	result, err := report.Analyze(run.Record(t))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// tab is an open page. Its test fails if the page logs a message or makes a request.
type tab struct {
	*testing.T
	ctx  context.Context
	size int

	mu       sync.Mutex
	problems []string
}

func open(t *testing.T, suite *report.Suite) *tab {
	t.Helper()
	var page bytes.Buffer
	if err := suite.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page.Bytes()) }))
	t.Cleanup(server.Close)
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	t.Cleanup(cancel)

	b := &tab{T: t, ctx: ctx, size: page.Len()}
	if err := chromedp.Listen(ctx, func(event any) { b.notice(event, server.URL+"/") }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, complaint := range b.takeProblems() {
			t.Error(complaint)
		}
	})
	b.do(chromedp.Navigate(server.URL))
	return b
}

func (b *tab) notice(event any, own string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		b.problems = append(b.problems, "exception: "+event.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.problems = append(b.problems, fmt.Sprint("console: ", event.Type))
	case *log.EventEntryAdded:
		b.problems = append(b.problems, "log: "+event.Entry.Text)
	case *network.EventRequestWillBeSent:
		if url := event.Request.URL; url != own && url != "data:," {
			b.problems = append(b.problems, "request: "+url)
		}
	}
}

func (b *tab) takeProblems() (problems []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	problems, b.problems = b.problems, nil
	return problems
}

const nextPaint = `new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`

// do runs the steps, and waits until what they changed has been drawn.
func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
	eval[bool](b, nextPaint)
}

func eval[T any](b *tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

// texts returns the text of each visible match.
func (b *tab) texts(selector string) []string {
	b.Helper()
	return eval[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.textContent)`, selector))
}

func (b *tab) wantText(selector string, parts ...string) {
	b.Helper()
	got := strings.Join(b.texts(selector), "\n")
	for _, want := range parts {
		if !strings.Contains(got, want) {
			b.Errorf("%s reads %.600q, want %q in it", selector, got, want)
		}
	}
}

func (b *tab) count(selector string) int {
	b.Helper()
	return eval[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

type box struct{ Left, Top, Width, Height float64 }

func (b *tab) box(selector string) box {
	b.Helper()
	return eval[box](b, fmt.Sprintf(`{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: "center"});
		const r = e.getBoundingClientRect();
		({Left: r.left, Top: r.top, Width: r.width, Height: r.height})
	}`, selector))
}

func (b *tab) click(selector string) {
	b.Helper()
	at := b.box(selector)
	b.do(chromedp.MouseClickXY(at.Left+at.Width/2, at.Top+at.Height/2))
}

// window is the span of the run that is visible, in seconds.
func (b *tab) window() (from, to float64) {
	b.Helper()
	if _, err := fmt.Sscanf(strings.Join(b.texts("output"), ""), "%f s to %f s", &from, &to); err != nil {
		b.Fatal(err)
	}
	return from, to
}

// total adds up the numbers, such as "1,200+3?", in the matches.
func (b *tab) total(selector string) int {
	b.Helper()
	return eval[int](b, fmt.Sprintf(`[...document.querySelectorAll(%q)]
		.flatMap((e) => e.textContent.replaceAll(",", "").match(/\d+/g) ?? []).reduce((sum, n) => sum + +n, 0)`, selector))
}
