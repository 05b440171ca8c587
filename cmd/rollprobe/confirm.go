package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
)

// planView is a plan as it is printed, in text or JSON.
type planView struct {
	Context   string        `json:"context"`
	Cluster   string        `json:"cluster"`
	User      string        `json:"user"`
	Namespace string        `json:"namespace"`
	Workload  string        `json:"workload"`
	Replicas  int           `json:"replicas"`
	Action    string        `json:"action"`
	Load      string        `json:"load"`
	From      string        `json:"from"`
	Witness   string        `json:"witness,omitempty"`
	Notes     []string      `json:"notes,omitempty"`
	Risks     []report.Risk `json:"risks,omitempty"`
}

// viewOf shows the action in full only on a terminal: a command or a patch may hold secrets, and logs are kept.
func viewOf(plan *probe.Plan, rollouts int, to io.Writer) planView {
	w, load := plan.Header.Workload, plan.Header.Load
	view := planView{
		Context: cmp.Or(w.Context, "(in cluster)"), Namespace: w.Namespace, Workload: strings.ToLower(w.Kind) + "/" + w.Name,
		Replicas: plan.Status.Desired, Action: plan.Action, From: load.From,
		Cluster: plan.Cluster, User: plan.User, Witness: plan.Witness,
		Notes: slices.Concat(load.Limits, plan.Notes), Risks: report.Risks(w.Kind, plan.Status, plan.Pod),
	}
	if !isTerminal(to) && plan.SecretAction {
		view.Action = w.Trigger + " ..."
	}
	if rollouts > 1 {
		view.Action += fmt.Sprintf(", %d times", rollouts)
	}
	if len(load.Targets) > 0 {
		view.Load = fmt.Sprintf("%s %s, %g a second", load.Targets[0].Method, load.Targets[0].URL, load.Rate)
	}
	if load.Via != "" {
		view.Load += ", through " + load.Via
	}
	return view
}

func (v planView) write(w io.Writer, withRisks bool) {
	from := "this process"
	if v.From == "cluster" {
		from = "a short-lived agent pod"
	}
	lines := [][2]string{
		{"context", v.Context}, {"cluster", v.Cluster}, {"user", v.User}, {"namespace", v.Namespace},
		{"workload", fmt.Sprintf("%s, replicas: %d", v.Workload, v.Replicas)},
		{"action", v.Action}, {"load", v.Load}, {"from", from},
	}
	if v.Witness != "" {
		lines = append(lines, [2]string{"witness", v.Witness})
	}
	for i := 0; withRisks && i < len(v.Notes); i++ {
		lines = append(lines, [2]string{"note", v.Notes[i]})
	}
	for i := 0; withRisks && i < len(v.Risks); i++ {
		lines = append(lines, [2]string{"risk", v.Risks[i].Cause + ": " + v.Risks[i].Text})
	}
	for _, line := range lines {
		_, _ = fmt.Fprintf(w, "%-10s %s\n", line[0], report.Plain(line[1]))
	}
}

// confirm asks whether to go ahead. Show the plan first.
func (a *app) confirm(ctx context.Context) error {
	if a.yes {
		return nil
	}
	if !isTerminal(a.in) {
		return errors.New("this would change the cluster, and there is no terminal to ask on: pass --yes")
	}
	_, _ = fmt.Fprint(a.err, "Go ahead? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		a.say("")
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}
