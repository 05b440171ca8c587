package accesslog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// combined is the format that nginx's and Traefik's lines start with. It gives the status, the size and the rest of the line.
var combined = regexp.MustCompile(`\] "[^"]*" (\d+|-) (\d+|-) "[^"]*" "[^"]*"(.*)`)

var (
	// ingressNginx follows combined, and gives the addresses, the lengths and the statuses. Early versions have one name in brackets.
	ingressNginx = regexp.MustCompile(`^ \d+ [\d.]+ \[[^\]]*\](?: \[[^\]]*\])? (\S+) (\S+) \S+ (\S+)`)
	nginxError   = regexp.MustCompile(`\[[a-z]+\] \d+#\d+: \*\d+ (.*?), client: (.*)`)
	// A comma separates attempts, and a colon the upstreams of an internal redirect, such as to an error page.
	closeUpLists = strings.NewReplacer(", ", ",", " : ", ";")
	statusList   = regexp.MustCompile(`^(\d{3}|-)([,;](\d{3}|-))*$`)
)

const nginxLacks = `It does not name the upstream: add ' upstream_addr="$upstream_addr" upstream_status="$upstream_status" ` +
	`upstream_connect_time="$upstream_connect_time" upstream_header_time="$upstream_header_time"' to the end of nginx's log_format.`

func readNginx(text string) (line, bool) {
	if strings.Contains(text, ", client: ") {
		if match := nginxError.FindStringSubmatch(text); match != nil {
			return readNginxError(match[1], match[2]), true
		}
	}
	match := combined.FindStringSubmatch(text)
	if match == nil {
		return line{}, false
	}
	status, rest := match[1], closeUpLists.Replace(match[3])
	if more := ingressNginx.FindStringSubmatch(rest); more != nil {
		return nginxLine("ingress-nginx", fields{
			"status": status, "proxyupstreamname": "", "upstreamaddr": more[1], "upstreamresponselength": more[2], "upstreamstatus": more[3],
		}), true
	}
	return nginxLine("nginx", fieldsAfterCombined(status, rest)), true
}

// fieldsAfterCombined takes NAME=VALUE pairs. Of bare values it knows an address with a port, and the statuses straight after it.
func fieldsAfterCombined(status, rest string) fields {
	named, bare, addressAt := fields{}, fields{}, -2
	for i, word := range strings.Fields(rest) {
		name, value, isPair := strings.Cut(word, "=")
		if isPair {
			named[fieldName(name)] = strings.Trim(value, `",`)
			continue
		}
		value = strings.Trim(word, `"`)
		switch first := listOf(value)[0]; {
		case addressIn(first) != "" && addressIn(first) != first: // X-Forwarded-For has no ports
			bare, addressAt = fields{"upstreamaddr": value}, i
		case i == addressAt+1 && statusList.MatchString(value) && (strings.HasSuffix(value, status) || strings.HasSuffix(value, "-")):
			bare["upstreamstatus"] = value
		}
	}
	if named["status"] = status; !named.has(upstreamNames...) {
		for name, value := range bare {
			named[name] = value
		}
	}
	return named
}

// listOf gives a variable's value for each attempt, up to any internal redirect.
func listOf(value string) []string {
	value, _, _ = strings.Cut(closeUpLists.Replace(value), ";")
	list := strings.SplitN(value, ",", mostAttempts+1)
	return list[:min(len(list), mostAttempts)]
}

var upstreamNames = []string{"upstreamaddr", "upstreamaddress", "upstream"}

func readNginxJSON(f fields) (line, bool) {
	if f.has("proxyupstreamname") && f.has(upstreamNames...) {
		return nginxLine("ingress-nginx JSON", f), true
	}
	return nginxLine("nginx JSON", f), f.has(upstreamNames...)
}

func nginxLine(format string, f fields) line {
	status := f.get("status")
	found := line{format: format, Nginx: true, Unfinished: status != "502" && status != "504"}
	if !f.has(upstreamNames...) {
		found.lacks = nginxLacks
		return found
	}
	upstreams := f.get(upstreamNames...)
	for i, upstream := range listOf(upstreams) {
		// nth is "" where the log lacks the variable, and "-" where the attempt gave it no value.
		nth := func(names ...string) string {
			if list := listOf(f.get(names...)); i < len(list) && f.has(names...) {
				return cmp.Or(list[i], "-")
			}
			return ""
		}
		// With no server to try, nginx logs the name of the group.
		if peer := addressIn(upstream); peer != "" {
			found.Attempts = append(found.Attempts, recording.Attempt{Peer: peer, Outcome: nginxOutcome(
				nth("upstreamstatus", "us"), nth("upstreamresponselength"), nth("upstreamconnecttime", "uct"), nth("upstreamheadertime", "uht"))})
		}
	}
	found.NoBackend = found.Attempts == nil && (upstreams != "" && status == "502" || upstreams == "" && status == "503" && f.has("proxyupstreamname"))
	return found
}

// nginxOutcome allows for nginx logging its own 502 or 504 as the status of an upstream that gave none.
func nginxOutcome(status, length, connectTime, headerTime string) string {
	set := func(value string) bool { return value != "" && value != "-" }
	waited := status == "504" || status == "-"
	switch {
	case set(headerTime), set(length) && length != "0", set(status) && status != "502" && status != "504":
		return recording.Application
	case connectTime == "-" && status == "502":
		return recording.Refused
	case connectTime == "-" && waited:
		return recording.Unreachable
	case set(connectTime) && headerTime == "-" && status == "502":
		return recording.Reset
	case set(connectTime) && headerTime == "-" && waited:
		return recording.Timeout
	}
	return ""
}

// readNginxError reads a line of the error log. One that tells of no failed attempt, such as a warning, gives none.
func readNginxError(message, context string) line {
	found := line{format: "nginx error log", failure: true, limited: strings.HasPrefix(message, "limiting ")}
	what, during, _ := strings.Cut(message, " while ")
	_, upstream, _ := strings.Cut(context, `, upstream: "`)
	upstream, _, _ = strings.Cut(upstream, `"`)
	// A subrequest, as for authentication, goes to another application.
	if !strings.Contains(during, "upstream") || strings.Contains(context, `, subrequest: "`) {
		return found
	}
	says := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(what, part) })
	}
	attempt := recording.Attempt{Peer: addressIn(upstream)}
	switch waited := says("timed out", "client prematurely closed"); {
	case says("no live upstreams"):
		found.NoBackend = true
	case says("Connection refused"):
		attempt.Outcome = recording.Refused
	case says("upstream prematurely closed", "reset by peer", "Broken pipe", "peer closed connection"):
		attempt.Outcome = recording.Reset
	case during == "connecting to upstream" && (waited || says("connect()")):
		attempt.Outcome = recording.Unreachable
	case waited:
		attempt.Outcome = recording.Timeout
	}
	if attempt.Peer != "" && attempt.Outcome != "" {
		found.Attempts, found.Unfinished = []recording.Attempt{attempt}, during != "reading upstream" && !says("client prematurely closed")
	}
	return found
}
