package requests

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Destination is where a route sends load. Its fields are those of route.Route.
type Destination struct {
	Address, Host, Scheme, Path string
	Kind                        recording.Route
	SureOfTLS                   bool
}

var lanes = map[string][]recording.Lane{
	"new": {recording.NewLane}, "reuse": {recording.ReuseLane}, "both": {recording.NewLane, recording.ReuseLane},
}

// Config completes the load for a destination, and checks it.
func (s *Spec) Config(to Destination) (config load.Config, err error) {
	o, config := s.options, s.config
	config.Address, config.Direct = to.Address, to.Kind == recording.Direct
	base := cmp.Or(s.URL, &url.URL{Scheme: to.Scheme, Host: to.Host})
	if config.Protocol, err = s.chooseScheme(base.Scheme, s.URL != nil || to.SureOfTLS); err != nil {
		return config, err
	}
	config.Lanes = lanes[s.connections(config.Protocol)]
	if o.Targets == "" {
		config.Targets, err = s.singleTarget(*base, config.Protocol, cmp.Or(o.Path, to.Path))
	} else {
		config.Targets, err = s.fileTargets()
	}
	if err != nil {
		return config, err
	}
	config.Protocol, _, _ = strings.Cut(config.Targets[0].URL, ":")
	// Before there is a route, the Service's port may still choose another protocol, with other status codes.
	final := o.Protocol != "" || s.URL != nil || to.Kind != "" || to.Scheme != ""
	for _, p := range load.Protocols {
		if final && p.CheckCodes != nil {
			err = cmp.Or(err, p.CheckCodes(&config))
		}
	}
	if err == nil {
		_, err = load.New(config)
	}
	return config, err
}

// chooseScheme takes the first of: --protocol, the URL's scheme, what another option implies, and the route's scheme.
func (s *Spec) chooseScheme(destination string, sureOfTLS bool) (scheme string, err error) {
	o, standard := s.options, load.Protocols[0]
	scheme = cmp.Or(load.SchemeFor(o.Protocol, load.UsesTLS(destination), sureOfTLS), destination, standard.Schemes[0])
	if o.Protocol == "" && s.URL == nil {
		scheme = cmp.Or(s.impliedScheme(), scheme)
	}
	for _, p := range load.Protocols {
		if p.CheckOptions != nil {
			err = cmp.Or(err, p.CheckOptions(&s.config, scheme))
		}
	}
	// An http or https URL can stand for any protocol that agrees with it on TLS.
	standsFor := load.ProtocolOf(destination) == standard && load.UsesTLS(scheme) == load.UsesTLS(destination)
	if s.URL != nil && scheme != destination && !standsFor && !load.ProtocolOf(scheme).FitsAnyURL {
		err = cmp.Or(err, fmt.Errorf("--protocol %s contradicts the URL: change its scheme instead", o.Protocol))
	}
	return scheme, err
}

// impliedScheme returns the scheme that an option such as --script selects, or "".
func (s *Spec) impliedScheme() string {
	for _, p := range load.Protocols {
		if p.ImpliedBy != nil && p.ImpliedBy(&s.config) {
			return p.Schemes[0]
		}
	}
	return ""
}

func (s *Spec) connections(scheme string) string {
	return cmp.Or(s.options.Connections, load.ProtocolOf(scheme).Connections, "both")
}

// singleTarget gives the template its URL, and the protocol's default path and method.
func (s *Spec) singleTarget(address url.URL, scheme, path string) ([]vegeta.Target, error) {
	if path != "" || address.Path == "" && address.RawQuery == "" {
		parsed, err := url.ParseRequestURI("/" + strings.TrimPrefix(path, "/"))
		if err != nil {
			return nil, fmt.Errorf("--path cannot be read (%w): write it as in a URL, such as /health", errors.Unwrap(err))
		}
		address.Path, address.RawPath, address.RawQuery = parsed.Path, parsed.RawPath, parsed.RawQuery
	}
	target, protocol := s.template, load.ProtocolOf(scheme)
	if address.Scheme = scheme; address.Path == "/" {
		address.Path = cmp.Or(protocol.Path, "/")
	}
	if target.URL = address.String(); s.options.Method == "" {
		target.Method = cmp.Or(protocol.Method, target.Method)
	}
	return []vegeta.Target{target}, nil
}

// fileTargets returns the targets of --targets, with the scheme that the other options ask for.
func (s *Spec) fileTargets() (targets []vegeta.Target, err error) {
	targets = slices.Clone(s.config.Targets)
	for i, target := range targets {
		scheme, rest, _ := strings.Cut(target.URL, ":")
		scheme = load.Canonical(strings.ToLower(scheme))
		scheme = cmp.Or(s.impliedScheme(), load.SchemeFor(s.options.Protocol, load.UsesTLS(scheme), true), scheme)
		if check := load.ProtocolOf(scheme).CheckOptions; check != nil {
			err = cmp.Or(err, check(&s.config, scheme))
		}
		targets[i].URL = scheme + ":" + rest
	}
	return targets, err
}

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

func (s *Spec) Notes(config load.Config, to Destination) []string {
	if s.options.Protocol == "" && config.Protocol == to.Scheme && load.ProtocolOf(to.Scheme).NoteIfInferred {
		return []string{"Load is " + config.Protocol + ", going by the Service's port: --protocol chooses another."}
	}
	return nil
}
