package browser_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func (b *tab) wantWindow(after string, wantFrom, wantTo float64) {
	b.Helper()
	if from, to := b.window(); math.Abs(from-wantFrom) > 0.05 || math.Abs(to-wantTo) > 0.05 {
		b.Errorf("after %s, %.3f to %.3f s is shown, want %.3f to %.3f", after, from, to, wantFrom, wantTo)
	}
}

// visitEveryRow goes down the timeline by keyboard, and returns the evidence of each row's first items.
func (b *tab) visitEveryRow() string {
	b.Helper()
	return eval[string](b, `{
		const tracks = document.querySelector(".tracks"), press = (key) => tracks.dispatchEvent(new KeyboardEvent("keydown", {key}));
		let all = "";
		for (const _ of tracks.querySelectorAll(".track")) {
			for (const key of ["ArrowDown", "End", "Home", ...Array(8).fill("ArrowRight")]) {
				press(key);
				all += document.querySelector(".evidence").innerText;
			}
		}
		if (/NaN|undefined|Infinity/.test(all + tracks.innerHTML)) throw new Error("a value is missing: " + all.slice(0, 500));
		all
	}`)
}

func TestZoomByPointer(t *testing.T) {
	b := open(t, analyze(t, failing).Alone())
	_, end := b.window()
	whole := b.box("path.shutdown").Width
	b.click("[data-do=in]")
	b.wantWindow("zooming in", end/4, 3*end/4)
	if got := b.box("path.shutdown").Width; math.Abs(got-2*whole) > 1 {
		t.Errorf("a phase is %.1f pixels wide, want twice %.1f", got, whole)
	}
	b.click("[data-do=out]")
	b.wantWindow("zooming out", 0, end)

	plot := b.box(".lane svg")
	y := plot.Top + plot.Height/2
	b.do(chromedp.DragAndDropXY(plot.Left+0.2*plot.Width, y, plot.Left+0.5*plot.Width, y))
	b.wantWindow("a drag", 0.2*end, 0.5*end)
	b.click("[data-do=all]")
	b.wantWindow("going back", 0, end)

	plot = b.box(".lane svg")
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseWheel, plot.Left+1, plot.Top+5, chromedp.ButtonModifiers(kb.ModifierCtrl),
		func(p *input.DispatchMouseEventParams) { p.DeltaX, p.DeltaY = 1, -100 }))
	if from, to := b.window(); from > 0.05 || to > 0.8*end {
		t.Errorf("after the wheel at the left edge, %.3f to %.3f s of %.3f is shown", from, to, end)
	}
}

func TestHoverGivesTheEvidence(t *testing.T) {
	b := open(t, analyze(t, failing).Alone())
	for selector, want := range map[string][]string{
		".lane:has(.serving) path.sure":   {"× refused", "after web-old-0 was deleted", "Cause: endpoint-race", "Pod: web-old-0"},
		".lane:has(.serving) path.unsure": {"Pod: ambiguous"},
		"path.warning":                    {"BackOff", "Not yet"},
		"path.gap":                        {"The watch was blind"},
	} {
		at := b.box(selector)
		b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at.Left+4, at.Top+at.Height/2))
		b.wantText(".evidence", want...)
	}
}

func TestFindingHighlightsItsDrops(t *testing.T) {
	result := analyze(t, failing)
	if len(result.Findings) < 2 {
		t.Fatalf("got %d findings, want several", len(result.Findings))
	}
	b := open(t, result.Alone())
	for _, finding := range result.Findings {
		b.click("[data-cause=" + finding.Cause + "] button")
		if got := b.total(".lane .count"); got != finding.Dropped || b.count(".lane path.dim") == 0 {
			t.Errorf("%s lights %d drops and dims %d paths, want %d and some", finding.Cause, got, b.count(".lane path.dim"), finding.Dropped)
		}
	}
	b.click(".finding button")
	b.click("[data-do=drops]")
	b.wantWindow("zooming to the race", 3.53, 8.74)
	b.do(chromedp.KeyEvent(kb.Escape))
	if got := b.count("path.dim, [aria-pressed=true]"); got != 0 {
		t.Errorf("Escape left %d things highlighted", got)
	}
}

func TestManyLanesAreDrawnAsTheyComeIntoView(t *testing.T) {
	b := open(t, analyze(t, fakerun.Run{Pods: 100, Rate: 20, Race: true}).Alone())
	b.box(".lane:last-child")
	if b.do(); b.count(".lane:last-child path") == 0 {
		t.Error("the last lane is empty after scrolling to it")
	}
	b.click("input")
	if got := strings.Join(b.texts(".lane .label"), " "); strings.Contains(got, "web-new-") || !strings.Contains(got, "web-old-99") {
		t.Errorf("the pods with drops are %q", got)
	}
}

func TestKeyboardAlone(t *testing.T) {
	result := analyze(t, failing)
	b := open(t, result.Alone())
	_, end := b.window()
	pressUntil := func(key string, done func() bool) {
		t.Helper()
		for range 30 {
			if b.do(chromedp.KeyEvent(key)); done() {
				return
			}
		}
		t.Fatalf("pressing %q never got there", key)
	}
	pressUntil(kb.Tab, func() bool { return b.count(".finding button:focus") == 1 })
	b.do(chromedp.KeyEvent(kb.Enter))
	b.wantText("output", result.Findings[0].Cause)

	pressUntil(kb.Tab, func() bool { return b.count(".tracks:focus") == 1 })
	b.wantText(".evidence", "baseline phase")
	b.do(chromedp.KeyEvent("+"))
	b.wantWindow("+", end/4, 3*end/4)
	b.do(chromedp.KeyEvent(kb.ArrowRight, chromedp.KeyModifiers(kb.ModifierShift)))
	b.wantWindow("a pan", 3*end/8, 7*end/8)
	b.do(chromedp.KeyEvent("0"))
	b.wantWindow("0", 0, end)

	pressUntil(kb.ArrowDown, func() bool { return slices.Contains(b.texts(".current bdi"), "web-old-1") })
	pressUntil(kb.ArrowRight, func() bool { return strings.Contains(b.texts(".evidence")[0], "× refused") })
	b.wantText(".evidence", "after web-old-1 was deleted")
	b.do(chromedp.KeyEvent("++++"))
	if from, to := b.window(); from > 6 || to < 6.1 || to-from > 1 {
		t.Errorf("%.3f to %.3f s is shown, want under a second around the drop at 6 s", from, to)
	}
	b.do(chromedp.KeyEvent(kb.Tab))
	if got := b.count(".tracks:focus, .evidence p"); got != 0 {
		t.Error("the timeline kept the focus, or its evidence")
	}
}
