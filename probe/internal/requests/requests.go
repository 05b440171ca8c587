// Package requests turns the user's options into the configuration of the load.
package requests

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/net/http/httpguts"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/textfile"
)

// Spec is the load, as far as it is known before a route is.
type Spec struct {
	// URL is where the user said that load goes, or nil.
	URL  *url.URL
	Host string

	options options.Options
	config  load.Config
	// template is the one request, without its URL, when there is no targets file.
	template vegeta.Target
}

func Flags() []options.Flag {
	return []options.Flag{
		{Name: "connections", Field: func(o *options.Options) any { return &o.Connections }, Choices: []string{"new", "reuse", "both"},
			Usage: "the `lanes`: new, reuse or both (default both; new for FastCGI)"},
		{Name: "protocol", Field: func(o *options.Options) any { return &o.Protocol }, Choices: protocolNames(),
			Usage: "the `protocol`: " + options.OneOf(load.Schemes()) + " (default: from the URL or the Service's port)"},
		{Name: "method", Field: func(o *options.Options) any { return &o.Method }, Short: "X",
			Usage: "the request's `method` (default GET; POST with a body)"},
		{Name: "path", Field: func(o *options.Options) any { return &o.Path }, Usage: "the request's `path` and query; for gRPC, /package.Service/Method (default: the health check)"},
		{Name: "host", Field: func(o *options.Options) any { return &o.Host }, Usage: "the `name` for the Host header and for TLS"},
		{Name: "header", Field: func(o *options.Options) any { return &o.Headers }, Short: "H", Marks: []string{options.Secret},
			Usage: "a request `header`, as 'Name: value'; repeatable"},
		{Name: "body", Field: func(o *options.Options) any { return &o.Body }, Marks: []string{options.Secret, options.AtFile},
			Usage: "the request's body, as `text` or @FILE; for gRPC, JSON or serialized protobuf; for WebSocket, a message"},
		{Name: "targets", Field: func(o *options.Options) any { return &o.Targets }, Marks: []string{options.File},
			Usage: "a `file` of vegeta targets to send in turn"},
		{Name: "script", Field: func(o *options.Options) any { return &o.Script }, Usage: "FastCGI's SCRIPT_FILENAME, a `path` inside the container"},
		{Name: "param", Field: func(o *options.Options) any { return &o.Params }, Marks: []string{options.Secret},
			Usage: "a FastCGI parameter, as `NAME=VALUE`; repeatable"},
		{Name: "cacert", Field: func(o *options.Options) any { return &o.CACert }, Marks: []string{options.File},
			Usage: "a PEM `file` of the authorities to trust for the load"},
		{Name: "cert", Field: func(o *options.Options) any { return &o.Cert }, Marks: []string{options.File},
			Usage: "a PEM `file` with the load's client certificate"},
		{Name: "key", Field: func(o *options.Options) any { return &o.Key }, Marks: []string{options.File},
			Usage: "a PEM `file` with that certificate's key"},
		{Name: "insecure", Field: func(o *options.Options) any { return &o.Insecure }, Short: "k",
			Usage: "do not verify the certificate of the load's target"},
		{Name: "expect-status", Field: func(o *options.Options) any { return &o.ExpectStatus }, Usage: "the good statuses, as a `list` like 200,301-302,4xx (default 2xx,3xx); for gRPC, like ok,not-found"},
		{Name: "expect-body", Field: func(o *options.Options) any { return &o.ExpectBody }, Marks: []string{options.Secret},
			Usage: "`text` that a good answer's body holds"},
	}
}

// Read checks the options that describe requests, and reads the files that they name.
// With routeNamed, the URLs of --targets do not say where load goes.
func Read(o options.Options, routeNamed bool) (_ *Spec, err error) {
	s := &Spec{options: o}
	s.config = load.Config{
		Rate: o.Rate, Timeout: o.ResponseTimeout, ExpectBody: o.ExpectBody,
		Script: o.Script, Insecure: o.Insecure,
	}
	if s.config.ExpectStatus, s.config.ExpectCodes, err = parseStatuses(o.ExpectStatus); err != nil {
		return nil, err
	}
	if s.config.Params, err = options.Pairs("param", o.Params); err != nil {
		return nil, err
	}
	if err = readCertificates(o, &s.config); err != nil {
		return nil, err
	}
	if s.template, err = readTemplate(o); err != nil {
		return nil, err
	}
	s.Host = s.template.Header.Get("Host")
	address := o.URL
	if o.Targets != "" {
		if s.config.Targets, err = readTargets(o.Resolve(o.Targets), s.template); err != nil {
			return nil, err
		}
		if !routeNamed {
			address = s.config.Targets[0].URL
		}
	}
	if address != "" {
		if s.URL, err = parseURL(address); err != nil {
			return nil, err
		}
	}
	// Check the remaining options now, against a placeholder for the route.
	_, err = s.Config(Destination{Host: "service"})
	return s, err
}

func protocolNames() (names []string) {
	for _, p := range load.Protocols {
		names = slices.Concat(names, p.Schemes, strings.Fields(p.Alias))
	}
	return names
}

func readTemplate(o options.Options) (t vegeta.Target, err error) {
	t = vegeta.Target{Method: strings.ToUpper(o.Method), Header: http.Header{}, Body: []byte(o.Body)}
	if file, named := strings.CutPrefix(o.Body, "@"); named {
		if t.Body, err = newBodyFiles(o.Dir).read(file); err != nil {
			return t, fmt.Errorf("--body: %w", err)
		}
	}
	if t.Method == "" && o.Body != "" {
		t.Method = http.MethodPost
	}
	if t.Method = cmp.Or(t.Method, http.MethodGet); !httpguts.ValidHeaderFieldName(t.Method) {
		return t, fmt.Errorf("--method cannot be %q: give one word, such as POST", o.Method)
	}
	for i, line := range o.Headers {
		name, value, found := strings.Cut(line, ":")
		if !found {
			// The text is left out, as it may be a secret.
			return t, fmt.Errorf("--header number %d has no colon: write 'Name: value'", i+1)
		}
		t.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if o.Host != "" {
		t.Header.Set("Host", o.Host)
	}
	return t, nil
}

func readCertificates(o options.Options, config *load.Config) (err error) {
	if o.Key != "" && o.Cert == "" {
		return errors.New("--key is of no use alone: pass --cert too")
	}
	for _, file := range []struct {
		flag, path string
		into       *[]byte
	}{{"cacert", o.CACert, &config.CA}, {"cert", o.Cert, &config.Cert}, {"key", cmp.Or(o.Key, o.Cert), &config.Key}} {
		if file.path == "" {
			continue
		}
		if *file.into, err = textfile.Read(o.Resolve(file.path), options.MaxFile); err != nil {
			return fmt.Errorf("--%s: %w", file.flag, err)
		}
	}
	return nil
}

func parseURL(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		return nil, fmt.Errorf("the URL has no scheme: start it with %s", options.OneOf(strings.Fields(strings.Join(load.Schemes(), ":// ")+"://")))
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" {
		return nil, errors.New("the URL cannot be read: write it as http://HOST:PORT/PATH")
	}
	address.Scheme = load.Canonical(address.Scheme)
	return address, nil
}

var statusPattern = regexp.MustCompile(`^(?:([1-5])xx|([1-5]\d\d)(?:-([1-5]\d\d))?)$`)

func parseStatuses(list string) (ranges []load.StatusRange, codes []int, err error) {
	for item := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(list), ",", " ")) {
		if code, is := parseCode(item); is {
			codes = append(codes, code)
			continue
		}
		match := statusPattern.FindStringSubmatch(item)
		if match == nil || match[3] != "" && match[3] < match[2] {
			return nil, nil, fmt.Errorf("--expect-status cannot hold %q: write a list such as 200,301-302,4xx, or for gRPC ok,not-found", item)
		}
		from, _ := strconv.Atoi(cmp.Or(match[2], match[1]+"00"))
		to, _ := strconv.Atoi(cmp.Or(match[3], match[2], match[1]+"99"))
		ranges = append(ranges, load.StatusRange{From: from, To: to})
	}
	return ranges, codes, nil
}

// parseCode reads the number or the lower-case name of a status code, for a protocol that has its own.
func parseCode(word string) (int, bool) {
	for _, p := range load.Protocols {
		name := strings.TrimPrefix(strings.ReplaceAll(word, "_", "-"), p.Schemes[0]+"-")
		code, err := strconv.Atoi(word)
		if err != nil {
			code = slices.Index(p.Codes, name)
		}
		if code >= 0 && code < len(p.Codes) {
			return code, true
		}
	}
	return 0, false
}
