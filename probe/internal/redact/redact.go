// Package redact takes secrets out of text that goes into a recording.
package redact

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strings"
)

const hidden = "REDACTED"

// URL drops the user, the password, the fragment and the query's values.
func URL(raw string) string {
	address, err := url.Parse(raw)
	if err != nil {
		return hidden
	}
	address.User, address.Fragment, address.RawFragment = nil, "", ""
	if address.RawQuery != "" {
		pairs := strings.Split(address.RawQuery, "&")
		for i, pair := range pairs {
			// A part with no value may be a bare token, and base64 pads one with "=".
			pairs[i] = pair[:strings.Index(strings.TrimRight(pair, "="), "=")+1] + hidden
		}
		address.RawQuery = strings.Join(pairs, "&")
	}
	return address.String()
}

var (
	userinfo = regexp.MustCompile(`://[^/\s"]+@`)
	query    = regexp.MustCompile(`(/[^\s"?]*)\?[^\s"]+`)
	// startError matches the start of a container runtime's error, which may go on to quote the command or the environment.
	// The phrases come from containerd, CRI-O, Docker, runc and crun.
	startError = regexp.MustCompile(`(?i)failed to (create|start) container|container create failed|OCI runtime|runc \w+ failed|` +
		`start(ing)? container process|exec: \\?"|executable file`)
	startOutcome = regexp.MustCompile(`(?i)not found in \$PATH|no such file or directory|permission denied|exec format error|` +
		`(not|is) a directory|read-only file system|operation not permitted|invalid environment variable|OOM-killed`)
)

// Text hides the users and queries of any URLs in a message, and bounds its length.
// Of a container's failure to start, it keeps the outcome only.
func Text(message string) string {
	const longest = 1024
	if found := startError.FindStringIndex(message); found != nil {
		outcome := cmp.Or(startOutcome.FindString(message[found[0]:]), "see kubectl describe")
		message = message[:found[0]] + "the container's command could not be started (" + outcome + ")"
	}
	message = query.ReplaceAllString(userinfo.ReplaceAllString(message, "://"), "$1?"+hidden)
	return strings.ToValidUTF8(message[:min(len(message), longest)], "")
}

// quotesOutput lists the events that go on to quote a command, or what it printed.
var quotesOutput = map[string]bool{
	"Unhealthy": true, "ProbeWarning": true, "FailedPreStopHook": true, "FailedPostStartHook": true,
}

var (
	eventStart  = regexp.MustCompile(`^[A-Za-z ]*`)
	probeResult = regexp.MustCompile(`statuscode: \d+|connection refused|connection reset|i/o timeout|deadline exceeded|timed out`)
)

// Event is Text for an event's message. Of a probe or a hook it keeps the outcome only.
func Event(reason, message string) string {
	if !quotesOutput[reason] {
		return Text(message)
	}
	start := strings.TrimSpace(eventStart.FindString(message))
	if result := probeResult.FindString(message); result != "" {
		return start + ": " + result
	}
	return start
}

var plainProgram = regexp.MustCompile(`^[\w./+-]+(\s|$)`)

// FirstWord returns a command line's first word, or "" if that may be anything but a program.
func FirstWord(line string) string { return strings.TrimSpace(plainProgram.FindString(line)) }

func Program(line string) string {
	if program := FirstWord(line); program != "" {
		return path.Base(program)
	}
	return ""
}
