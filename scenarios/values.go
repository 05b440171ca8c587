package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// flagValue is a flag or key, as people type it. Its range is checked in probe.Options.
type flagValue[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v flagValue[T]) Type() string   { return v.kind }
func (v flagValue[T]) String() string { return v.format(*v.target) }

func (v flagValue[T]) Set(text string) (err error) {
	*v.target, err = v.parse(text)
	return err
}

func countValue(p *int) pflag.Value    { return flagValue[int]{p, "count", parseCount, strconv.Itoa} }
func rateValue(p *float64) pflag.Value { return flagValue[float64]{p, "rate", parseRate, formatNumber} }
func factorValue(p *float64) pflag.Value {
	return flagValue[float64]{p, "factor", parseFactor, formatNumber}
}
func shareValue(p *float64) pflag.Value {
	return flagValue[float64]{p, "ratio", parseRatio, formatPercent}
}

func durationValue(p *time.Duration) pflag.Value {
	return flagValue[time.Duration]{p, "duration", parseDuration, formatDuration}
}

func formatNumber(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }
func formatPercent(share float64) string { return fmt.Sprintf("%g%%", 100*share) }

// parseNumber refuses a comma: 1,500 is read one way in London and another in Berlin.
func parseNumber(text string) (float64, error) {
	if strings.Contains(text, ",") {
		return 0, errors.New("a comma is ambiguous: write 1500 or 1.5")
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, errors.New("give a number")
	}
	return number, nil
}

func parseCount(text string) (int, error) {
	number, err := parseNumber(text)
	if err == nil && (number != math.Trunc(number) || math.Abs(number) > math.MaxInt32) {
		err = errors.New("give a whole number")
	}
	return int(number), err
}

func parseFactor(text string) (float64, error) { return parseNumber(strings.TrimSuffix(text, "x")) }

func parseRatio(text string) (float64, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := parseNumber(digits)
	if percent {
		number /= 100
	}
	return number, err
}

var unitWords = strings.NewReplacer("milliseconds", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

// unitSpace is not any space: one between digits would turn "1 5s" into 15s.
var unitSpace = regexp.MustCompile(`[\s\pZ]*([a-zµ]+)[\s\pZ]*`)

func parseDuration(text string) (time.Duration, error) {
	length, err := time.ParseDuration(unitWords.Replace(unitSpace.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1")))
	if err == nil {
		return length, nil
	}
	if _, err := parseNumber(text); err == nil {
		return 0, fmt.Errorf("a duration needs a unit: write %[1]ss for seconds, or %[1]sms", strings.TrimSpace(text))
	}
	return 0, errors.New("give a duration such as 500ms, 30s or 2m")
}

func formatDuration(length time.Duration) string {
	if length == 0 {
		return "0"
	}
	return strings.Replace(length.String(), "m0s", "m", 1)
}

// outageValue stores 0 as 1ns, as a Budget takes 0 for no limit.
func outageValue(p *time.Duration) pflag.Value {
	parse := func(text string) (time.Duration, error) {
		length, err := parseDuration(text)
		return cmp.Or(length, time.Nanosecond), err
	}
	return flagValue[time.Duration]{p, "duration", parse, func(length time.Duration) string {
		if length == time.Nanosecond {
			return "0s"
		}
		return formatDuration(length)
	}}
}

// nonZero refuses a limit of 0, which no rollout can meet and a Budget would ignore.
type nonZero struct{ pflag.Value }

func (v nonZero) Set(text string) error {
	err := v.Value.Set(text)
	if err == nil && v.String() == "0" {
		return errors.New("no rollout can meet that: give more, or leave it out for no limit")
	}
	return err
}

var ratePattern = regexp.MustCompile(`^(.*?)\s*(?:rps|(?:req|requests|r)?\s*/\s*([\d.]*)\s*([a-z]+))?$`)

func parseRate(text string) (float64, error) {
	wrong := errors.New("give requests a second, such as 200 or 200/s")
	match := ratePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, wrong
	}
	count, err := parseNumber(match[1])
	if err != nil && strings.Contains(text, ",") {
		return 0, err
	}
	period, badPeriod := parseDuration(cmp.Or(match[2], "1") + cmp.Or(match[3], "s"))
	if err != nil || badPeriod != nil || period <= 0 {
		return 0, wrong
	}
	return count / period.Seconds(), nil
}

// optional is a limit that applies only once it is set.
func optional[T any](p **T, kind string, parse func(string) (T, error)) pflag.Value {
	parseLimit := func(text string) (*T, error) {
		limit, err := parse(text)
		return &limit, err
	}
	return flagValue[*T]{p, kind, parseLimit, func(limit *T) string {
		if limit == nil {
			return ""
		}
		return fmt.Sprint(*limit)
	}}
}

type phaseLimits map[string]int

func (v *phaseLimits) Type() string { return "stringArray" }

func (v *phaseLimits) String() string {
	var pairs []string
	for _, phase := range slices.Sorted(maps.Keys(*v)) {
		pairs = append(pairs, phase+"="+strconv.Itoa((*v)[phase]))
	}
	return strings.Join(pairs, ",")
}

func (v *phaseLimits) Set(text string) error {
	if *v == nil {
		*v = phaseLimits{}
	}
	for pair := range strings.SplitSeq(text, ",") {
		phase, limit, _ := strings.Cut(pair, "=")
		count, err := parseCount(limit)
		if err != nil {
			return errors.New("write PHASE=COUNT, such as replace=3")
		}
		(*v)[strings.TrimSpace(phase)] = count
	}
	return nil
}
