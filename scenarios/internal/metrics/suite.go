package metrics

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/push"
	"github.com/prometheus/common/expfmt"

	"github.com/rollprobe/rollprobe/report"
)

// A throw-away namespace is left out of the labels, as its random name would make new series for every run.
var throwAway = regexp.MustCompile(`^rollprobe-[a-z0-9]{6}$`)

func targetsOf(suite *report.Suite) map[Identity]*Target {
	targets := map[Identity]*Target{}
	target := func(id Identity) *Target {
		if targets[id] == nil {
			targets[id] = NewTarget()
		}
		return targets[id]
	}
	for _, c := range suite.Cases {
		for _, run := range c.Runs {
			id := Identity{Scenario: run.Name}
			if w := run.Workload; w != nil {
				id.Namespace, id.Workload = throwAway.ReplaceAllString(w.Namespace, ""), w.String()
			}
			target(id).Run(run)
		}
		if len(c.Runs) == 0 {
			target(Identity{Scenario: c.Name}).verdicts[string(c.Verdict)]++
		}
	}
	return targets
}

func Write(suite *report.Suite, w io.Writer) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(BuildInfo())
	for id, target := range targetsOf(suite) {
		if err := prometheus.WrapRegistererWith(id.Labels(), registry).Register(target); err != nil {
			return err
		}
	}
	families, err := registry.Gather()
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(w, families[i])
	}
	return err
}

// CheckGateway checks the address of a Pushgateway. The error leaves it out, as it may hold a password.
func CheckGateway(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		parsed.RawQuery != "" || strings.Contains(parsed.Path+"/", "/metrics/") {
		return errors.New("give the Pushgateway's own URL, such as http://pushgateway:9091, with no /metrics")
	}
	return nil
}

// Push replaces the metrics of each of the suite's targets, as a group of its own under the job rollprobe.
func Push(suite *report.Suite, address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return CheckGateway(address)
	}
	user := parsed.User
	parsed.User = nil
	for id, target := range targetsOf(suite) {
		pusher := push.New(parsed.String(), "rollprobe").Client(&http.Client{Timeout: 10 * time.Second}).Collector(target).Collector(BuildInfo())
		if password, _ := user.Password(); user != nil {
			pusher.BasicAuth(user.Username(), password)
		}
		for name, value := range id.Labels() {
			pusher.Grouping(name, value)
		}
		if err := pusher.Push(); err != nil {
			return fmt.Errorf("%.300w", err) // the error quotes the gateway's whole response
		}
	}
	return nil
}
