package browser_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

var failing = fakerun.Run{Race: true, Blind: true, Noise: 0.01}

func TestFailingRunShowsItsCauseAndEveryDrop(t *testing.T) {
	result := analyze(t, failing)
	b := open(t, result.Alone())
	b.wantText("h1", "FAIL", result.Summary)
	b.wantText(".finding", "endpoint-race", result.Findings[0].Evidence, result.Findings[0].Fix, "preStop:")
	b.wantText(".label", "Phase", "Requests a second", "Latency", "refused", "Ready endpoints", "Watch blind", "Drops with no pod", "web-old-0", "web-new-2")
	for _, drawn := range []string{"sure", "unsure", "gap", "serving", "shutdown", "warning", "bars"} {
		if b.count(".track path."+drawn) == 0 {
			t.Errorf("nothing is drawn as %q", drawn)
		}
	}
	for _, rows := range []string{".drops .count", ".lane .count"} {
		if got := b.total(rows); got != result.Requests.Dropped {
			t.Errorf("%s adds up to %d, want %d", rows, got, result.Requests.Dropped)
		}
	}
	last := result.Pods[2]
	b.wantText(".lane", fmt.Sprintf("%sold%d+%d?", last.Name, last.Dropped, last.Suspected))
}

func TestEveryKindOfRunRenders(t *testing.T) {
	for name, test := range map[string]struct {
		run    fakerun.Run
		want   []string
		absent string
	}{
		"pass":          {fakerun.Run{}, []string{"PASS", "could have missed", "settle"}, ".finding, .drops"},
		"stall":         {fakerun.Run{Stall: recording.ImagePull}, []string{"image-pull", "Back-off pulling image", "rev-1", "web:2", "never ready"}, ".finding"},
		"load":          {fakerun.Run{LoadOnly: true, Noise: 0.1}, []string{"FAIL", "an error page", "other errors"}, ".finding, .lane"},
		"cut":           {fakerun.Run{Cut: true, Race: true}, []string{"INCONCLUSIVE", "is cut", "refused"}, ".absent"},
		"dead baseline": {fakerun.Run{DeadBase: true}, []string{"INCONCLUSIVE", "connection refused"}, ".finding, path.sure"},
	} {
		t.Run(name, func(t *testing.T) {
			b := open(t, analyze(t, test.run).Alone())
			b.wantText("main", test.want...)
			if b.count(".track path") == 0 || b.count(test.absent) != 0 {
				t.Errorf("got %d paths and %d of %q, want some and none", b.count(".track path"), b.count(test.absent), test.absent)
			}
			b.visitEveryRow()
		})
	}
}

func TestRecordingWithOnlyAHeaderRenders(t *testing.T) {
	result, err := report.Analyze(&recording.Recording{Cut: true, Header: recording.Header{Workload: &recording.Workload{Service: "web"}}})
	if err != nil {
		t.Fatal(err)
	}
	b := open(t, result.Alone())
	b.wantText("h1", "INCONCLUSIVE")
	b.visitEveryRow()
}

func TestHostileTextStaysText(t *testing.T) {
	hostile, stalled := failing, fakerun.Run{Stall: recording.ImagePull, Text: fakerun.Hostile}
	hostile.Text = fakerun.Hostile
	b := open(t, report.NewSuite(report.NewCase(fakerun.Hostile, []*report.Report{analyze(t, hostile), analyze(t, stalled)}, report.Expectation{}, nil)))
	plain := words.Plain(fakerun.Hostile)
	b.wantText("blockquote", plain)
	b.click(".links a")
	b.wantText(".label", plain)
	b.wantText("li", "A note"+plain)
	evidence := b.visitEveryRow()
	for _, want := range []string{"Not yet</script>", "connection refused</script>"} {
		if !strings.Contains(evidence, want) {
			t.Errorf("no evidence reads %q", want)
		}
	}
	if got := b.count("img, main b"); got != 0 || eval[string](b, "document.title") == "pwned" {
		t.Errorf("the text became %d elements, or ran", got)
	}
	if all := evidence + eval[string](b, "document.body.innerText"); strings.ContainsAny(all, "\x1b\a\u009b\u202e") {
		t.Error("a control character reached the page")
	}
}

// This also shows that the other tests would notice a message in the browser's log.
func TestPolicyRefusesRequestsAndMarkup(t *testing.T) {
	b := open(t, analyze(t, fakerun.Run{}).Alone())
	if got := eval[string](b, `fetch("/more").then(() => "fetched", () => "refused")`); got != "refused" {
		t.Errorf("a request to the page's own server was %s", got)
	}
	if got := eval[string](b, `try { document.body.innerHTML = "<b>"; "parsed" } catch { "refused" }`); got != "refused" {
		t.Errorf("markup from a string was %s", got)
	}
	b.do()
	if got := strings.Join(b.takeProblems(), "\n"); !strings.Contains(got, "Content Security Policy") {
		t.Errorf("the browser said %q, want it to name the policy", got)
	}
}

func TestThemeFollowsTheSystemAndTheButton(t *testing.T) {
	b := open(t, analyze(t, fakerun.Run{}).Alone())
	isDark := func() bool {
		return eval[int](b, `+getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]`) < 128
	}
	for _, scheme := range []string{"light", "dark"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		if b.do(); err != nil || isDark() != (scheme == "dark") {
			t.Errorf("with a %s system, dark is %t (%v)", scheme, isDark(), err)
		}
	}
	if b.click("#theme"); isDark() {
		t.Error("the button left the page dark")
	}
}

func TestSuiteOpensOnTheWorstRunAndOffersEach(t *testing.T) {
	good, bad := analyze(t, fakerun.Run{}), analyze(t, failing)
	stored := &report.Report{}
	if text, err := json.Marshal(bad); err != nil || json.Unmarshal(text, stored) != nil {
		t.Fatal("the report does not survive JSON", err)
	}
	b := open(t, report.NewSuite(
		report.NewCase("steady", []*report.Report{good}, report.Expectation{}, nil),
		report.NewCase("flaky", []*report.Report{good, bad}, report.Expectation{}, nil),
		report.NewCase("stored", []*report.Report{stored}, report.Expectation{}, nil),
	))
	b.wantText(".suite", "1 of 3 scenarios passed", "FAILflaky", "PASSsteady")
	wantOpen := func(title string, timelines int) {
		t.Helper()
		if got := b.texts(".title"); !slices.Equal(got, []string{title}) || b.count(".tracks") != timelines {
			t.Errorf("got %q with %d timelines, want %q with %d", got, b.count(".tracks"), title, timelines)
		}
	}
	wantOpen("Run 2 of 2: flaky", 1)
	b.click("tbody tr:nth-child(3) a")
	wantOpen("steady", 1)
	b.click("tbody tr:nth-child(2) a")
	wantOpen("stored", 0)
	b.wantText(".absent", "read from JSON")
	b.click("tbody tr:nth-child(1) a")
	wantOpen("Run 1 of 2: flaky", 1)
}

func TestMillionRequestsAndTwoHundredPods(t *testing.T) {
	result := analyze(t, fakerun.Run{Pods: 100, Rate: 5000, Race: true, Noise: 0.02})
	if result.Requests.Sent < 1e6 || len(result.Pods) < 200 {
		t.Fatalf("the run has only %d requests and %d pods", result.Requests.Sent, len(result.Pods))
	}
	b := open(t, result.Alone())
	if b.size >= 5e6 {
		t.Errorf("the page takes %d bytes, want under 5 MB", b.size)
	}
	for _, rows := range []string{".drops .count", ".lane .count"} {
		if got := b.total(rows); got != result.Requests.Dropped {
			t.Errorf("%s adds up to %d, want %d", rows, got, result.Requests.Dropped)
		}
	}
	// The test limits the count of DOM nodes instead of the drawing time, which depends on the machine.
	if got := b.count(".tracks *"); got > 5000 {
		t.Errorf("the timeline has %d nodes, want 5000 at most", got)
	}
	redraws := eval[[]int](b, `(async () => {
		const times = [];
		for (const key of "0+++++-----") {
			await `+nextPaint+`;
			const began = performance.now();
			document.querySelector(".tracks").dispatchEvent(new KeyboardEvent("keydown", {key}));
			document.body.getBoundingClientRect();
			times.push(Math.round(performance.now() - began));
		}
		return times;
	})()`)
	t.Logf("%d requests, %d drops, %d pods: %d bytes, loaded in %d ms, redrawn in %v ms", result.Requests.Sent, result.Requests.Dropped,
		len(result.Pods), b.size, eval[int](b, `Math.round(performance.getEntriesByType("navigation")[0].loadEventEnd)`), redraws)
}
