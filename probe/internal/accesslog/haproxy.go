package accesslog

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// httplog gives the server, the termination state, the retries, and what follows the request.
var httplog = regexp.MustCompile(
	`\] \S+ [^ /]+/(\S+) (?:[-+]?\d+/){4}[-+]?\d+ -?\d+ \+?\d+ \S+ \S+ (\S{4}) (?:\d+/){4}(\+?\d+) \d+/\d+ (?:\{[^}]*\} )*"[^"]*"?(.*)`)

// haproxyOutcomes go by the first two letters of the termination state: who ended the request, and in which phase.
var haproxyOutcomes = map[string]string{
	"--": recording.Application,
	"SC": recording.Refused, // by a reset or by ICMP, which the log does not tell apart
	"sC": recording.Unreachable, "CC": recording.Unreachable,
	"SH": recording.Reset, "SD": recording.Reset, "SL": recording.Reset,
	"sH": recording.Timeout, "sD": recording.Timeout, "CH": recording.Timeout,
}

func readHAProxy(text string) (line, bool) {
	match := httplog.FindStringSubmatch(text)
	if match == nil {
		return line{}, false
	}
	last := match[4][strings.LastIndex(match[4], " ")+1:]
	return haproxyLine("HAProxy", match[1], strings.Trim(last, `"`), match[2], match[3]), true
}

func readHAProxyJSON(f fields) (line, bool) {
	states := []string{"terminationstate", "termstate", "tsc"}
	// nginx has a server_name too, and no frontend.
	if !f.has(states...) && !f.has("frontendname", "frontendnametransport", "frontend") {
		return line{}, false
	}
	return haproxyLine("HAProxy JSON", f.get("servername", "server", "backendserver"), f.get("serverip", "serveraddr", "serveraddress", "si"),
		f.get(states...), f.get("retries", "rc")), true
}

func haproxyLine(format, server, address, state, retries string) line {
	found := line{format: format}
	state = state[:min(len(state), 2)]
	earlier, _ := strconv.Atoi(retries) // a format with none shows none
	if server == "<NOSRV>" {
		found.Attempts, found.NoBackend = after(earlier, ""), state == "SC" && earlier == 0
		return found
	}
	last := recording.Attempt{Peer: cmp.Or(addressIn(address), addressIn(server), podIn(server)), Outcome: haproxyOutcomes[state]}
	if last.Peer == "" {
		found.lacks = "Its servers are not named after pods: add ' %si' to the end of HAProxy's log-format, or as server_ip in JSON."
	}
	// A plus sign says that the request went on to another server. JSON may have lost it.
	if found.Attempts = after(earlier, "", last); format == "HAProxy" && !strings.HasPrefix(retries, "+") {
		found.Attempts = after(earlier, last.Peer, last)
	}
	return found
}

// podIn returns the pod that a server is named after, or "" for a slot such as SRV_1. A workload's pods all have a hyphen.
func podIn(server string) string {
	if rest, isOpenShift := strings.CutPrefix(server, "pod:"); isOpenShift {
		server, _, _ = strings.Cut(rest, ":")
	}
	if !strings.Contains(server, "-") || len(validation.IsDNS1123Subdomain(server)) > 0 {
		return ""
	}
	return server
}
