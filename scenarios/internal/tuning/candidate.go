package tuning

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

const (
	preStop        = "preStop"
	grace          = "grace"
	maxSurge       = "maxSurge"
	maxUnavailable = "maxUnavailable"
	minReady       = "minReady"
	readiness      = "readiness"
	// other stands for a change of the server's environment or hook, which is for its owner to make.
	other = "other"
)

// SettingNames lists them in the order in which they are shown.
var SettingNames = []string{preStop, grace, maxSurge, maxUnavailable, minReady, readiness}

// settingNamed also accepts the name that a setting has in a manifest, such as terminationGracePeriodSeconds.
func settingNamed(name string) (string, error) {
	squeezed := strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "-", ""))
	squeezed = strings.TrimPrefix(squeezed, "termination")
	for _, ending := range []string{"seconds", "period", "probe", "sleep"} {
		squeezed = strings.TrimSuffix(squeezed, ending)
	}
	if i := slices.IndexFunc(SettingNames, func(setting string) bool { return strings.EqualFold(setting, squeezed) }); i >= 0 {
		return SettingNames[i], nil
	}
	return "", fmt.Errorf("cannot name %q: choose from %s", name, strings.Join(SettingNames, ", "))
}

type object = map[string]any

// candidate is a set of changes to try.
type candidate struct {
	probe.Settings
	// values describes what the patches change, by setting.
	values map[string]string
}

const asFound = "its own settings"

func (c candidate) describe() string {
	var parts []string
	for _, container := range slices.Sorted(maps.Keys(c.Sleeps)) {
		part := fmt.Sprintf("preStop %d s", c.Sleeps[container])
		if len(c.Sleeps) > 1 {
			part += " for " + container
		}
		parts = append(parts, part)
	}
	for _, setting := range SettingNames {
		if value, set := c.values[setting]; set {
			parts = append(parts, setting+" "+value)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), asFound)
}

func (c candidate) with(patch object, values map[string]string) candidate {
	c.Patches = append(slices.Clone(c.Patches), patch)
	c.values = maps.Collect(maps.All(c.values)) // unlike maps.Clone, this is never nil
	maps.Copy(c.values, values)
	return c
}

// withSleepsMoved moves every sleep by the same seconds, so that the containers still stop in the same order.
func (c candidate) withSleepsMoved(by int) candidate {
	c.Sleeps = maps.Clone(c.Sleeps)
	for container := range c.Sleeps {
		c.Sleeps[container] = max(1, c.Sleeps[container]+by)
	}
	return c
}

// withFix adds a finding's fix to c. With no fix to add, it returns c.
func (s *Search) withFix(c candidate, finding report.Finding) (candidate, error) {
	if finding.Sleeps != nil {
		sleeps := maps.Clone(finding.Sleeps)
		for container, seconds := range c.Sleeps {
			sleeps[container] = max(sleeps[container], seconds)
		}
		c.Sleeps = sleeps
		if longest := slices.Max(slices.Collect(maps.Values(sleeps))); time.Duration(longest+probe.RoomAfterSleep)*time.Second > s.plan.Pod.Grace {
			return c, cmp.Or(s.allows(preStop), s.allows(grace))
		}
		return c, s.allows(preStop)
	}
	if finding.Patch == nil {
		return c, nil
	}
	values := map[string]string{}
	readValues(finding.Patch, values)
	switch {
	case len(values) == 0, values[other] != "":
		return c, errors.New("its fix is not one that tuning may make")
	case values[maxUnavailable] != "" && s.plan.Status.Strategy == "Recreate":
		return c, errors.New("tuning does not replace the Recreate strategy, as the application may need it")
	}
	for _, setting := range slices.Sorted(maps.Keys(values)) {
		if err := s.allows(setting); err != nil {
			return c, err
		}
	}
	return c.with(finding.Patch, values), nil
}

func readValues(patch any, into map[string]string) {
	if items, isList := patch.([]any); isList {
		for _, item := range items {
			readValues(item, into)
		}
	}
	fields, _ := patch.(object)
	for key, value := range fields {
		check, _ := value.(object)
		switch setting, _ := settingNamed(key); {
		case key == "env", key == "lifecycle":
			into[other] = key
		case setting == readiness && check["httpGet"] != nil:
			into[setting] = "http"
		case setting == readiness:
			into[setting] = "tcp"
		case setting == grace:
			into[setting] = fmt.Sprint(value, " s")
		case setting != "":
			into[setting] = fmt.Sprint(value)
		default:
			readValues(value, into)
		}
	}
}

// combination has one value of --try for each setting.
type combination map[string]string

func parseTries(arguments []string, limit int) ([]combination, error) {
	if len(arguments) == 0 {
		return nil, nil
	}
	combinations := []combination{{}}
	for _, argument := range arguments {
		name, list, _ := strings.Cut(argument, "=")
		setting, err := settingNamed(name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--try %w", err)
		case list == "" || combinations[0][setting] != "":
			return nil, fmt.Errorf("--try needs each setting once, with its values: write %s=A,B", setting)
		}
		var grown []combination
		for _, c := range combinations {
			for value := range strings.SplitSeq(list, ",") {
				grown = append(grown, maps.Clone(c))
				grown[len(grown)-1][setting] = strings.TrimSpace(value)
			}
		}
		if combinations = grown; len(combinations) > limit {
			return nil, fmt.Errorf("--try makes over %d combinations: give fewer values, or raise --max-trials", limit)
		}
	}
	return combinations, nil
}

func (values combination) candidate(plan *probe.Plan, parseDuration func(string) (time.Duration, error)) (c candidate, err error) {
	server := plan.Pod.Server()
	inPod := func(fields object) object { return object{"template": object{"spec": fields}} }
	for _, setting := range slices.Sorted(maps.Keys(values)) {
		value, seconds := values[setting], 0
		if setting == preStop || setting == grace || setting == minReady {
			length, err := parseDuration(value)
			if err != nil || length < 0 || length%time.Second != 0 {
				return c, fmt.Errorf("%s cannot be %q: give whole seconds with their unit, such as 5s", setting, value)
			}
			seconds = int(length / time.Second)
			value = fmt.Sprintf("%d s", seconds)
		}
		var spec object
		switch setting {
		case preStop:
			c.Sleeps = map[string]int{server.Name: seconds}
			continue
		case grace:
			spec = inPod(object{"terminationGracePeriodSeconds": seconds})
		case minReady:
			spec = object{"minReadySeconds": seconds}
		case readiness:
			var check object
			check, err = readinessProbe(value, plan.Pod.Port)
			spec = inPod(object{"containers": []any{object{"name": server.Name, "readinessProbe": check}}})
		default:
			if plan.Status.Strategy == "Recreate" {
				return c, fmt.Errorf("the Recreate strategy has no %s: change the strategy first", setting)
			}
			spec, err = strategyLimit(plan.Header.Workload.DescribeKind(), setting, value)
		}
		if err != nil {
			return c, err
		}
		c = c.with(object{"spec": spec}, map[string]string{setting: value})
	}
	return c, nil
}

func readinessProbe(value string, port int) (object, error) {
	check := object{"periodSeconds": 1, "exec": nil, "grpc": nil, "httpGet": nil, "tcpSocket": nil}
	switch {
	case value == "tcp":
		check["tcpSocket"] = object{"port": port}
	case strings.HasPrefix(value, "/"):
		check["httpGet"] = object{"port": port, "path": value}
	default:
		return nil, fmt.Errorf("readiness cannot be %q: give tcp, or a path such as /ready", value)
	}
	return check, nil
}

func strategyLimit(kind recording.Kind, setting, value string) (object, error) {
	count, err := strconv.Atoi(strings.TrimSuffix(value, "%"))
	if err != nil || count < 0 {
		return nil, fmt.Errorf("%s cannot be %q: give a count, or a percentage such as 25%%", setting, value)
	}
	limit := object{setting: count}
	if strings.HasSuffix(value, "%") {
		limit[setting] = value
	}
	return object{kind.Strategy: object{kind.Limits: limit}}, nil
}
