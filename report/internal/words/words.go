// Package words formats numbers, durations and untrusted text for reports.
package words

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// Duration gives about three figures: "940 ms", "1.1 s", "2 min 5 s".
func Duration(d time.Duration) string {
	switch size := d.Abs(); {
	case size < 9950*time.Microsecond && size != 0:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
	case size < 999500*time.Microsecond:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1e3)
	case size < 100*time.Second:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", d.Seconds()), ".0") + " s"
	}
	seconds := int64(d.Round(time.Second) / time.Second)
	return fmt.Sprintf("%d min %d s", seconds/60, max(seconds%60, -seconds%60))
}

func Seconds(seconds float64) string { return Duration(time.Duration(seconds * float64(time.Second))) }

// Number separates thousands.
func Number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count gives "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Percent never rounds a part down to 0% or up to 100%.
func Percent(part, whole int) string {
	share := 100 * float64(part) / float64(max(1, whole))
	switch {
	case part > 0 && share < 0.1:
		return "<0.1%"
	case part < whole && share > 99:
		return ">99%"
	case part > 0 && share < 10:
		return fmt.Sprintf("%.1f%%", share)
	}
	return fmt.Sprintf("%.0f%%", share)
}

// List joins up to limit items, and counts the rest.
func List(items []string, limit int) string {
	if len(items) > limit {
		return strings.Join(items[:limit], ", ") + " and " + Number(len(items)-limit) + " more"
	}
	return strings.Join(items, ", ")
}

// Labels gives "app=web,tier=front".
func Labels(labels map[string]string) string {
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		terms = append(terms, key+"="+labels[key])
	}
	return strings.Join(terms, ",")
}

// Plain makes text safe to print on one line: nothing in it can move the cursor or reorder what follows.
func Plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n' || r == '\t':
			out.WriteByte(' ')
		case unicode.IsGraphic(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// PlainLines applies Plain to each line of text, and ends each with a newline.
func PlainLines(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(Plain(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String()
}

// Truncate is Plain, cut to a number of characters with an ellipsis.
func Truncate(text string, most int) string {
	text = Plain(text)
	for i := range text {
		if most--; most < 0 {
			return text[:i] + "…"
		}
	}
	return text
}

// WriteJSON writes value as indented JSON. A json.Encoder escapes only the ASCII controls,
// so this escapes the others too: the JSON means the same, and is safe to print.
func WriteJSON(w io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for _, r := range text.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			_, _ = out.WriteRune(r) // Flush returns any error
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.Flush()
}
