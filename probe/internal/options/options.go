// Package options holds what the user asked for, as plain data that every part of a run can read.
package options

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// MaxFile limits a file that an option names.
const MaxFile = 16 << 20

// Options describe one run. Each field is the flag of the same name.
type Options struct {
	// Name labels the run in its report.
	Name string
	// Workload is KIND/NAME.
	Workload string
	// Dir is the folder that relative paths, and the command of Exec, start from.
	Dir string

	Service, Ingress, URL string
	Via, IPFamily         string

	Protocol, Method, Path, Host string
	Headers                      []string
	Body, Targets                string
	Script                       string
	Params                       []string
	CACert, Cert, Key            string
	Insecure                     bool
	ExpectStatus, ExpectBody     string

	Rate            float64
	Connections     string
	ResponseTimeout time.Duration
	// Duration is for Load only.
	Duration time.Duration

	PodHeader, PodChecks, Witness string
	NoConntrack                   bool

	From  string
	Agent Agent

	SetImage           []string
	Patch, Apply, Exec string
	NoTrigger          bool
	RollbackOnFailure  bool

	BaselineTime, SettleTime time.Duration
	Timeout, StallTimeout    time.Duration

	Budget recording.Budget
	Record string

	// Extra holds the values of flags that have no field of their own, by the flag's name.
	Extra map[string]string
}

// Agent describes the pods that send load from inside the cluster.
type Agent struct {
	Count                             int
	Image, Binary, ServiceAccount     string
	Labels, Annotations, NodeSelector []string
	Tolerations, PullSecrets          []string
	Requests, Limits                  []string
	StartTimeout                      time.Duration
}

// Resolve makes a relative path start from Dir.
func (o Options) Resolve(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(o.Dir, name)
}

// Pairs reads the KEY=VALUE arguments of flag.
func Pairs(flag string, arguments []string) (map[string]string, error) {
	read := map[string]string{}
	for _, argument := range arguments {
		key, value, found := strings.Cut(argument, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("--%s cannot be %q: write KEY=VALUE", flag, argument)
		}
		read[key] = value
	}
	return read, nil
}
