package accesslog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// envoyLine gives the status, the flags, the details that Istio adds, and the upstream host.
var envoyLine = regexp.MustCompile(`\] "[^"]*" (\d+) ([-A-Za-z,]+) (.*?)\d+ \d+ (?:\d+|-) (?:\d+|-) (?:"[^"]*" ){4}"([^"]*)"`)

// refusal is ECONNREFUSED, which Envoy gives by number or in words, depending on its version.
var refusal = regexp.MustCompile(`(?i)connect.error:.(111|connection.refused)`)

func readEnvoy(text string) (line, bool) {
	match := envoyLine.FindStringSubmatch(text)
	if match == nil {
		return line{}, false
	}
	return readEnvoyFields("Envoy", fields{
		"responsecode": match[1], "responseflags": match[2], "responsecodedetails": match[3], "upstreamhost": match[4],
	}), true
}

func readEnvoyJSON(f fields) (line, bool) {
	if !f.has("responseflags") && (!f.has("upstreamhost") || f.has(upstreamNames...)) {
		return line{}, false
	}
	found := readEnvoyFields("Envoy JSON", f)
	if !f.has("upstreamhost") {
		found.lacks = "It does not name the upstream: add \"upstream_host\": \"%UPSTREAM_HOST%\" to Envoy's format."
	}
	return found, true
}

func readEnvoyFields(format string, f fields) line {
	flags := strings.Split(f.get("responseflags"), ",")
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(wanted, flag) })
	}
	found, last := line{format: format}, recording.Attempt{Peer: addressIn(f.get("upstreamhost"))}
	if last.Peer == "" {
		found.NoBackend = has("UH")
		return found
	}
	details := f.get("responsecodedetails") + " " + f.get("upstreamtransportfailurereason")
	switch {
	case has("UF") && refusal.MatchString(details):
		last.Outcome = recording.Refused
	case has("UF"):
		last.Outcome = recording.Unreachable
	case has("UC", "UR"):
		last.Outcome = recording.Reset
	case has("UT", "SI"):
		last.Outcome = recording.Timeout
	case f.has("responseflags") && f.number("responsecode", "status") > 0 && len(flags) == 1 && has("", "URX"):
		last.Outcome = recording.Application
	}
	// URX says that the retries ran out. The default formats show no other sign of one.
	retries := f.number("upstreamrequestattemptcount", "attemptcount") - 1
	if has("URX") {
		retries = max(retries, 1)
	}
	found.Attempts = after(retries, "", last)
	return found
}
