package accesslog

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// formats are tried in order. Traefik's line starts as nginx's does, so it comes first.
var formats = []struct {
	// text reads a line with anything before it, such as a time or a syslog header. json reads a JSON object.
	text func(string) (line, bool)
	json func(fields) (line, bool)
}{
	{readTraefik, readTraefikJSON}, {readEnvoy, readEnvoyJSON}, {readHAProxy, readHAProxyJSON}, {readNginx, readNginxJSON},
}

// line is what one line says of a request.
type line struct {
	recording.Logged
	format string
	// lacks says how to make the format name the pod. It is empty if it does.
	lacks string
	// failure is set for a line of nginx's error log, which has one attempt at most.
	failure bool
	// Nginx is set where such lines may say more.
	Nginx bool
	// Unfinished is set when the line shows that the last failure did not end the request.
	Unfinished bool
	// limited is set when the proxy turned the request away itself.
	limited bool
}

// mostAttempts bounds what one line can add. Proxies try 3 or 4 times by default.
const mostAttempts = 16

// after returns last, with as many attempts before it as there were retries, of which only peer is known.
func after(retries int, peer string, last ...recording.Attempt) []recording.Attempt {
	return append(slices.Repeat([]recording.Attempt{{Peer: peer}}, min(max(0, retries), mostAttempts-1)), last...)
}

func readLine(text string) (line, bool) {
	object, isJSON := readJSON(text)
	for _, format := range formats {
		var found line
		var fits bool
		if isJSON {
			found, fits = format.json(object)
		} else {
			found, fits = format.text(text)
		}
		if fits {
			return found, true
		}
	}
	// Docker and log shippers wrap each line in an object.
	if inner := object.get("log", "message", "textpayload"); inner != "" {
		return readLine(strings.TrimSpace(inner))
	}
	return line{format: "JSON", Nginx: true, lacks: "It has no field that names the upstream: add upstream_addr and upstream_status for nginx, " +
		"upstream_host and response_flags for Envoy, or server_ip and termination_state for HAProxy."}, isJSON
}

// fields are a line's named values. Names are in lower case with no separators, as users spell them in many ways.
type fields map[string]string

var separators = strings.NewReplacer("_", "", "-", "", ".", "")

func fieldName(name string) string { return separators.Replace(strings.ToLower(name)) }

func readJSON(text string) (fields, bool) {
	start := strings.Index(text, "{")
	var object map[string]any
	if start < 0 || !strings.HasSuffix(text, "}") || json.Unmarshal([]byte(text[start:]), &object) != nil {
		return nil, false
	}
	found := fields{}
	found.add("", object)
	return found, true
}

// add files a nested value under its own name and under its parent's with that, so {"upstream": {"addr": ...}} gives upstreamaddr.
func (f fields) add(parent string, object map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		var text string
		name := fieldName(key)
		switch value := object[key].(type) {
		case map[string]any:
			f.add(name, value)
			continue
		case string:
			text = value
		case float64:
			text = strconv.FormatFloat(value, 'f', -1, 64)
		}
		if f[parent+name] = text; !f.has(name) {
			f[name] = text
		}
	}
}

func (f fields) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, found := f[name]; return found })
}

// get returns the first of the named values that is set.
func (f fields) get(names ...string) string {
	for _, name := range names {
		if value := f[name]; value != "" && value != "-" {
			return value
		}
	}
	return ""
}

func (f fields) number(names ...string) int {
	number, _ := strconv.Atoi(f.get(names...)) // anything else counts as none
	return number
}

// local stands for a Unix socket, which like a loopback address is in the proxy's own pod.
const local = "127.0.0.1"

// addressIn returns the IP address in an address with or without a port, or in a URL. It returns "" if there is none.
func addressIn(text string) string {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		text = rest
	}
	if strings.HasPrefix(text, "unix:") {
		return local
	}
	text, _, _ = strings.Cut(text, "/")
	address, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
		address, err = withPort.Addr(), nil
	}
	// ingress-nginx logs 0.0.0.1 when its balancer chose no pod.
	if err != nil || address.IsUnspecified() || address.String() == "0.0.0.1" {
		return ""
	}
	return address.Unmap().WithZone("").String()
}
