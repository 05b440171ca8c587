package clustertest

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
)

// webClient leaves no idle connection behind, as the soak counts the exporter's sockets.
var webClient = &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// fetch returns the status, which is 0 when there is no answer, and the body.
func fetch(url string) (int, string) {
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	response, err := webClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// freeAddress is on the node's loopback.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// served is a running exporter.
type served struct {
	*testing.T
	address string
}

// export starts an exporter as a process on the node.
func (s fixture) export(args ...string) (served, *process) {
	s.Helper()
	e := served{s.T, freeAddress(s.T)}
	p := start(s.T, append([]string{binary, "export", "-n", s.namespace, "--from", "local", "--web.listen-address", e.address,
		"--baseline-time", "2s", "--response-timeout", "3s"}, args...)...)
	e.awaitReady()
	return e, p
}

var importImage sync.Once

// deployExporter applies what 'manifests exporter' prints, with an image of the command under test.
func (s fixture) deployExporter(args ...string) served {
	s.Helper()
	image := "rollprobe:" + filepath.Base(filepath.Dir(binary))
	importImage.Do(func() {
		archive := filepath.Join(s.TempDir(), "image.tar")
		must(s.T, "", filepath.Join(os.Getenv("LAB_STATE"), "images/mkimage"), "-name", image, "-user", "65534", "-o", archive, binary+":/usr/bin/rollprobe")
		must(s.T, "", lab, "import", archive)
	})
	s.apply(must(s.T, "", append([]string{binary, "manifests", "exporter", "-n", s.namespace, "--image", image}, args...)...))
	s.Cleanup(func() {
		if s.Failed() {
			s.Log(s.kubectl("logs", "deploy/rollprobe-exporter", "--tail", "30"))
		}
	})
	s.kubectl("rollout", "status", "deploy/rollprobe-exporter", "--timeout", "2m")
	s.awaitRoutes()
	return served{s.T, net.JoinHostPort(s.field("svc/rollprobe-exporter", ".spec.clusterIP"), strconv.Itoa(probe.ExporterPort))}
}

func (e served) awaitReady() {
	e.Helper()
	eventually(e.T, time.Minute, "the server to be ready", func() bool {
		status, _ := fetch("http://" + e.address + "/-/ready")
		return status == http.StatusOK
	})
}

func (e served) get(path string) string {
	e.Helper()
	status, body := fetch("http://" + e.address + "/" + path)
	if status != http.StatusOK {
		e.Fatalf("GET /%s: %d %s", path, status, body)
	}
	return body
}

// scrape is the text of /metrics.
type scrape string

func (e served) scrape() scrape {
	e.Helper()
	return scrape(e.get("metrics"))
}

// series gives each sample by its name and labels.
func (s scrape) series() map[string]float64 {
	samples := map[string]float64{}
	for line := range strings.Lines(string(s)) {
		if space := strings.LastIndex(line, " "); line[0] != '#' && space > 0 {
			samples[line[:space]], _ = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		}
	}
	return samples
}

// sum adds a metric's series that have all of labels, each written as name="value".
func (s scrape) sum(metric string, labels ...string) (sum float64) {
	for series, value := range s.series() {
		name, own, _ := strings.Cut(series, "{")
		matches := name == metric
		for _, label := range labels {
			matches = matches && strings.Contains(own, label)
		}
		if matches {
			sum += value
		}
	}
	return sum
}

// reaches waits until a sum is at least some value.
func (e served) reaches(least float64, metric string, labels ...string) {
	e.Helper()
	eventually(e.T, 2*time.Minute, metric+" "+strings.Join(labels, ",")+" to rise", func() bool {
		time.Sleep(200 * time.Millisecond)
		return e.scrape().sum(metric, labels...) >= least
	})
}

var timelineLink = regexp.MustCompile(`href="(rollouts/[^/"]+/)"`)

// latest returns the newest report on the landing page, and the path of its timeline.
func (e served) latest() (*report.Report, string) {
	e.Helper()
	link := timelineLink.FindStringSubmatch(e.get(""))
	if link == nil {
		e.Fatal("the landing page lists no rollout")
	}
	return decode[report.Report](e.T, e.get(link[1]+"report.json")), link[1]
}
