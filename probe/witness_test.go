package probe

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

func describeChecks(config *sender.Config) (text string) {
	if config == nil {
		return "none"
	}
	for i, used := range []bool{config.Check, config.Lanes.Pods, config.Lanes.Ask != nil, config.Lanes.Service.String() == "192.0.2.1:80"} {
		if used {
			text += []string{"changing ", "ready ", "requests ", "service "}[i]
		}
	}
	return strings.TrimSpace(text)
}

func TestWhereTheLanesRun(t *testing.T) {
	const all, outside = "changing ready requests service", "--ingress shop"
	for _, test := range []struct {
		flags, denied     string
		change            func(*Options)
		here, agent, says string
	}{
		{flags: "", here: "changing ready requests", agent: "none", says: "under 10% of the load"},
		{flags: "--service front", here: all, agent: "none", says: "service/web and the pods"},
		{flags: "--service front --witness off", here: "changing", agent: "none"},
		{flags: "--service front --pod-checks off", here: "service", agent: "none"},
		{flags: "--service front", change: func(o *Options) { o.Method = "POST" }, here: "changing ready service", agent: "none"},
		{flags: outside, agent: all, says: "agent pod that sends no load"},
		{flags: outside + " --pod-checks on", here: "changing ready requests", agent: "service"},
		{flags: outside + " --pod-checks off", agent: "service"},
		{flags: outside + " --witness off", agent: "none", says: "--witness is off"},
		{flags: outside, denied: "jobs", agent: "none", says: "rbac --witness on"},
		{flags: outside + " --witness on", denied: "jobs", says: "--witness on needs an agent"},
		{flags: outside, change: func(o *Options) { o.Agent.Labels = []string{"app=web"} }, agent: "none", says: "would send traffic to the agent"},
		{flags: outside, change: func(o *Options) { o.Agent.Image = "" }, agent: "none", says: "--agent-binary"},
		{flags: outside, change: func(o *Options) { o.NoTrigger = true }, agent: all},
		{flags: outside, change: func(o *Options) { o.NoTrigger, o.Unconfirmed = true, true }, agent: "none", says: "only with --yes"},
	} {
		c, o := clusterWithIngress(t), parseFlags(t, test.flags)
		if c.Denied, o.Agent.Image = []string{test.denied}, "rollprobe:1"; test.change != nil {
			test.change(&o)
		}
		p, err := c.prepare(t.Context(), o)
		var here, agent string
		said := fmt.Sprint(err)
		if err == nil {
			here, agent, said = describeChecks(&p.checked.Sender), describeChecks(p.checked.Evidence.Witness), fmt.Sprint(p.Witness, p.Notes)
			if want := !o.NoTrigger || agent != "none"; p.Changes != want {
				t.Errorf("%q: got Changes %t, want %t", test.flags, p.Changes, want)
			}
		}
		if here != test.here || agent != test.agent || !strings.Contains(said, test.says) {
			t.Errorf("%+v: got %q here and %q in an agent, and it says %s", test, here, agent, said)
		}
	}
}

func TestARunGoesOnWithoutAWitnessThatNeverStarts(t *testing.T) {
	simulate(t, func(f *runFixture) {
		f.options.Witness, f.options.URL, f.options.Agent.Image = "auto", "http://a.example", "rollprobe:1"
		f.at(12, f.replacePod)
		facts := f.run(func(p *plan.Plan) { p.Evidence.Collectors = nil })
		trigger := facts[slices.IndexFunc(facts, func(fact recording.Fact) bool { return fact.Trigger != nil })]
		noted := slices.ContainsFunc(facts, func(fact recording.Fact) bool {
			return fact.Note != nil && strings.Contains(fact.Note.Text, "--witness on waits longer")
		})
		jobs, err := f.BatchV1().Jobs("shop").List(f.Context(), meta.ListOptions{})
		if end := facts[len(facts)-1].End; err != nil || *end != (recording.End{}) || trigger.At > 11*time.Second || !noted || len(jobs.Items) > 0 {
			f.Errorf("got the trigger at %s, %+v, a note: %t, and jobs %v (%v)", trigger.At, end, noted, jobs, err)
		}
	})
}
