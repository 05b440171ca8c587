package scenarios

import (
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

// The values of flags and keys, as people type them. Ranges are checked in probe.Options.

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

type durationValue time.Duration

func (v *durationValue) Type() string { return "duration" }

func (v *durationValue) String() string {
	if *v == 0 {
		return "0"
	}
	return strings.Replace(time.Duration(*v).String(), "m0s", "m", 1)
}

func (v *durationValue) Set(text string) error {
	length, err := parseDuration(text)
	*v = durationValue(length)
	return err
}

// outageValue keeps 0 as the shortest length there is, as a Budget takes 0 for no limit.
type outageValue time.Duration

func (v *outageValue) Type() string { return "duration" }

func (v *outageValue) String() string {
	if *v == 1 {
		return "0s"
	}
	return (*durationValue)(v).String()
}

func (v *outageValue) Set(text string) error {
	err := (*durationValue)(v).Set(text)
	if err == nil && *v == 0 {
		*v = 1
	}
	return err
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

type rateValue float64

var ratePattern = regexp.MustCompile(`^(.*?)\s*(?:rps|(?:req|requests|r)?\s*/\s*([\d.]*)\s*([a-z]+))?$`)

func (v *rateValue) Type() string   { return "rate" }
func (v *rateValue) String() string { return strconv.FormatFloat(float64(*v), 'f', -1, 64) }

func (v *rateValue) Set(text string) error {
	wrong := errors.New("give requests a second, such as 200 or 200/s")
	match := ratePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return wrong
	}
	count, err := parseNumber(match[1])
	if err != nil && strings.Contains(text, ",") {
		return err
	}
	period := time.Second
	if err == nil && match[3] != "" {
		if match[2] == "" {
			match[2] = "1"
		}
		period, err = parseDuration(match[2] + match[3])
	}
	if err != nil || period <= 0 {
		return wrong
	}
	*v = rateValue(count / period.Seconds())
	return nil
}

type countValue int

func (v *countValue) Type() string   { return "count" }
func (v *countValue) String() string { return strconv.Itoa(int(*v)) }

func (v *countValue) Set(text string) error {
	count, err := parseCount(text)
	*v = countValue(count)
	return err
}

type factorValue float64

func (v *factorValue) Type() string   { return "factor" }
func (v *factorValue) String() string { return strconv.FormatFloat(float64(*v), 'f', -1, 64) }

func (v *factorValue) Set(text string) error {
	factor, err := parseNumber(strings.TrimSuffix(text, "x"))
	*v = factorValue(factor)
	return err
}

// optionalValue is a limit that applies only once it is set.
type optionalValue[T any] struct {
	target **T
	kind   string
	parse  func(string) (T, error)
}

func optional[T any](target **T, kind string, parse func(string) (T, error)) optionalValue[T] {
	return optionalValue[T]{target, kind, parse}
}

func (v optionalValue[T]) Type() string { return v.kind }

func (v optionalValue[T]) String() string {
	if *v.target == nil {
		return ""
	}
	return fmt.Sprint(**v.target)
}

func (v optionalValue[T]) Set(text string) error {
	value, err := v.parse(text)
	*v.target = &value
	return err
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
