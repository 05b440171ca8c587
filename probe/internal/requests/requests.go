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
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/textfile"
	"github.com/rollprobe/rollprobe/probe/recording"
)

var errNoScript = errors.New("FastCGI needs a script: pass --script with its path inside the container")

// Spec is the load, as far as it is known before a route is.
type Spec struct {
	// URL is where the user said that load goes, or nil.
	URL *url.URL
	// Host is the Host header, if the user gave one.
	Host string

	options options.Options
	config  load.Config
	// template is the one request, without its URL, when there is no targets file.
	template vegeta.Target
}

// Destination is where a route sends load. Its fields are those of route.Route.
type Destination struct {
	Address, Host, Scheme, Path string
	Kind                        recording.Route
}

// Read checks the options that describe requests, and reads the files that they name.
func Read(o options.Options) (_ *Spec, err error) {
	for _, choice := range []struct{ flag, value, allowed string }{
		{"protocol", o.Protocol, "http https fastcgi h2 h2c http2 grpc grpcs ws wss websocket"},
		{"connections", o.Connections, "new reuse both"},
	} {
		if allowed := strings.Fields(choice.allowed); choice.value != "" && !slices.Contains(allowed, choice.value) {
			return nil, fmt.Errorf("--%s cannot be %q: choose from %s", choice.flag, choice.value, strings.Join(allowed, ", "))
		}
	}
	s := &Spec{options: o}
	s.config = load.Config{
		Rate: o.Rate, Timeout: o.ResponseTimeout, ExpectBody: o.ExpectBody, PodHeader: o.PodHeader,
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
		if s.config.Targets, err = load.ReadTargets(o.Resolve(o.Targets), s.template); err != nil {
			return nil, err
		}
		if o.Service == "" && o.Ingress == "" && o.Via == "" {
			address = s.config.Targets[0].URL
		}
	}
	if address != "" {
		if s.URL, err = parseURL(address); err != nil {
			return nil, err
		}
	}
	// Any route will do to find what is wrong with the rest.
	_, err = s.Config(Destination{Host: "service"})
	return s, err
}

func readTemplate(o options.Options) (t vegeta.Target, err error) {
	t = vegeta.Target{Method: strings.ToUpper(o.Method), Header: http.Header{}, Body: []byte(o.Body)}
	if file, named := strings.CutPrefix(o.Body, "@"); named {
		if t.Body, err = textfile.ReadRaw(o.Resolve(file), load.MaxBody); err != nil {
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
	if o.PodHeader != "" && !httpguts.ValidHeaderFieldName(o.PodHeader) {
		return t, fmt.Errorf("--pod-header cannot be %q: give a header's name, such as X-Pod", o.PodHeader)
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
		return nil, errors.New("the URL has no scheme: start it with http://, https://, fastcgi://, h2://, h2c://, grpc://, grpcs://, ws:// or wss://")
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" {
		return nil, errors.New("the URL cannot be read: write it as http://HOST:PORT/PATH")
	}
	if address.Scheme == "fcgi" {
		address.Scheme = "fastcgi"
	}
	return address, nil
}

var statusPattern = regexp.MustCompile(`^(?:([1-5])xx|([1-5]\d\d)(?:-([1-5]\d\d))?)$`)

func parseStatuses(list string) (ranges []load.StatusRange, codes []int, err error) {
	for item := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(list), ",", " ")) {
		if code, is := grpcCode(item); is {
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

// Config completes the load for a route.
func (s *Spec) Config(to Destination) (load.Config, error) {
	o, config := s.options, s.config
	config.Address, config.Direct = to.Address, to.Kind == recording.Direct
	base := cmp.Or(s.URL, &url.URL{Scheme: to.Scheme, Host: to.Host})
	scripted := o.Script != "" || config.Params["SCRIPT_FILENAME"] != ""
	config.Protocol = cmp.Or(s.protocolOver(base.Scheme, s.URL != nil || o.Ingress != ""), "http")
	if scripted && o.Protocol == "" && s.URL == nil {
		config.Protocol = "fastcgi"
	}
	switch fastCGI := config.Protocol == "fastcgi"; {
	case fastCGI && !scripted:
		return config, errNoScript
	case !fastCGI && (scripted || len(o.Params) > 0):
		return config, fmt.Errorf("--script and --param are for FastCGI, not %s: drop them, or pass --protocol fastcgi", config.Protocol)
	case s.URL != nil && !fastCGI && !fitsURL(config.Protocol, s.URL.Scheme):
		return config, fmt.Errorf("--protocol %s contradicts the URL: change its scheme instead", o.Protocol)
	}

	config.Lanes = map[string][]recording.Lane{
		"new": {recording.NewLane}, "reuse": {recording.ReuseLane}, "both": {recording.NewLane, recording.ReuseLane},
	}[s.connections(config.Protocol)]
	if o.Targets == "" {
		address, err := withPath(*base, cmp.Or(o.Path, to.Path))
		if err != nil {
			return config, err
		}
		if address.Scheme = config.Protocol; isGRPC(config.Protocol) && address.Path == "/" {
			address.Path = recording.HealthCheck
		}
		config.Targets = []vegeta.Target{s.template}
		config.Targets[0].URL, config.Targets[0].Method = address.String(), s.methodFor(config.Protocol, s.template.Method)
	} else {
		config.Targets = s.withScheme(config.Targets, scripted)
		config.Protocol, _, _ = strings.Cut(config.Targets[0].URL, ":")
		if !scripted && slices.ContainsFunc(config.Targets, func(t vegeta.Target) bool { return strings.HasPrefix(t.URL, "fastcgi:") }) {
			return config, errNoScript
		}
	}
	// Until there is a route, its port may yet name another protocol.
	if settled := o.Protocol != "" || s.URL != nil || to.Kind != "" || to.Scheme != ""; settled {
		if err := checkStatuses(config); err != nil {
			return config, err
		}
	}
	_, err := load.New(config)
	return config, err
}

// connections defaults to new ones for FastCGI, where a kept connection pins a worker.
func (s *Spec) connections(protocol string) string {
	if protocol == "fastcgi" {
		return cmp.Or(s.options.Connections, "new")
	}
	return cmp.Or(s.options.Connections, "both")
}

func withPath(address url.URL, path string) (url.URL, error) {
	if path != "" || address.Path == "" && address.RawQuery == "" {
		parsed, err := url.ParseRequestURI("/" + strings.TrimPrefix(path, "/"))
		if err != nil {
			return address, fmt.Errorf("--path cannot be read (%w): write it as in a URL, such as /health", errors.Unwrap(err))
		}
		address.Path, address.RawPath, address.RawQuery = parsed.Path, parsed.RawPath, parsed.RawQuery
	}
	return address, nil
}

// withScheme makes the targets of a file follow --protocol or --script.
func (s *Spec) withScheme(targets []vegeta.Target, scripted bool) []vegeta.Target {
	changed := make([]vegeta.Target, len(targets))
	for i, target := range targets {
		scheme, rest, _ := strings.Cut(target.URL, ":")
		if scheme = strings.ToLower(scheme); scheme == "fcgi" {
			scheme = "fastcgi"
		}
		if scheme = s.protocolOver(scheme, true); scripted {
			scheme = "fastcgi"
		}
		target.URL = scheme + ":" + rest
		changed[i] = target
	}
	return changed
}

// Describe says what the load is, for a recording's header.
func (s *Spec) Describe(config load.Config) recording.Load {
	described := recording.Load{
		Protocol: config.Protocol, Rate: config.Rate, Connections: s.connections(config.Protocol),
		ResponseTimeout: config.Timeout, From: "local",
	}
	for _, target := range config.Targets {
		described.Targets = append(described.Targets, recording.Target{Method: target.Method, URL: redact.URL(target.URL), HasBody: len(target.Body) > 0})
	}
	return described
}

// Notes tells the user when the protocol was chosen from the Service's port.
func (s *Spec) Notes(config load.Config, to Destination) []string {
	if s.options.Protocol == "" && config.Protocol == to.Scheme && !strings.HasPrefix(config.Protocol, "http") && config.Protocol != "fastcgi" {
		return []string{"Load is " + config.Protocol + ", going by the Service's port: --protocol chooses another."}
	}
	return nil
}
