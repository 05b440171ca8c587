package accesslog

import (
	"regexp"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// traefikRest follows combined, and gives the router and the server.
var traefikRest = regexp.MustCompile(`^ \d+ "([^"]*)" "?([^" ]*)"? \d+ms`)

func readTraefik(text string) (line, bool) {
	if !strings.HasSuffix(text, "ms") {
		return line{}, false
	}
	if match := combined.FindStringSubmatch(text); match != nil {
		if more := traefikRest.FindStringSubmatch(match[3]); more != nil {
			return traefikLine("Traefik", fields{
				"downstreamstatus": match[1], "downstreamcontentsize": match[2], "routername": more[1], "serviceurl": more[2],
			}), true
		}
	}
	return line{}, false
}

func readTraefikJSON(f fields) (line, bool) {
	if !f.has("downstreamstatus") {
		return line{}, false
	}
	return traefikLine("Traefik JSON", f), true
}

func traefikLine(format string, f fields) line {
	found, server := line{format: format}, f.get("serviceaddr", "serviceurl", "serviceurlhost")
	status, size := f.number("downstreamstatus"), f.number("downstreamcontentsize")
	if server == "" {
		// Traefik takes the router away with a Service's last endpoint, unless it is told to allow empty ones.
		found.NoBackend = status == 503 && size == len("no available server\n") || status == 404 && f.get("routername") == ""
		return found
	}
	attempt := recording.Attempt{Peer: addressIn(server)}
	// Traefik logs its own errors as if the server had given them, and does not say what went wrong.
	if own := status == 499 || status == 502 || status == 504 || status == 500 && size == len("Internal Server Error"); status > 0 && !own {
		attempt.Outcome = recording.Application
	}
	found.Attempts = after(f.number("retryattempts"), "", attempt)
	return found
}
