package page

import (
	"strings"
	"testing"

	"github.com/clipperhouse/displaywidth"
)

func TestParagraphWrapsAndLosesNothing(t *testing.T) {
	for _, label := range []string{"", "why  ", strings.Repeat("=", 99), strings.Repeat("\x1b", 200)} {
		p := &Page{}
		p.Paragraph(Bold, label, strings.Repeat("ab 界界 ", 60)+strings.Repeat("界", 300))
		got := p.text.String()
		for line := range strings.SplitSeq(got, "\n") {
			if width := displaywidth.String(line); width > Width {
				t.Errorf("after %q, a line takes %d columns", label, width)
			}
		}
		if narrow, wide := strings.Count(got, "ab"), strings.Count(got, "界"); narrow != 60 || wide != 420 {
			t.Errorf("after %q, got %d words and %d wide characters, want 60 and 420", label, narrow, wide)
		}
	}
}

func TestShortening(t *testing.T) {
	for _, test := range [][2]string{
		{Name("web-abcde", 9), "web-abcde"}, {Name("web-abcde", 6), "…abcde"}, {Name("界界界界", 6), "…界界"},
		{Fit("web-abcde", 6), "web-a…"}, {Fit("\x1b\x1b\x1b", 6), `\x1b\…`},
	} {
		if got, want := test[0], test[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTableAlignsItsColumns(t *testing.T) {
	p := &Page{}
	p.Table("lrl", [][]string{{"Pod", "Drops", "Error"}, {"界界界", "7", "a\x1b"}})
	if got, want := p.text.String(), "\nPod     Drops  Error\n界界界      7  a\\x1b\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
