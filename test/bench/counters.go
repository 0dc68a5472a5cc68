package main

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pushboat/pushboat/internal/state"
)

// counts are counters by name.
type counts map[string]int

// since returns what has been added to an earlier reading.
func (c counts) since(earlier counts) counts {
	added := counts{}
	for name, n := range c {
		if n != earlier[name] {
			added[name] = n - earlier[name]
		}
	}
	return added
}

func (c counts) total() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

// writes sums the API requests that are not reads.
func (c counts) writes() (total int) {
	for name, n := range c {
		if !strings.HasPrefix(name, "GET ") && !strings.HasPrefix(name, "LIST ") {
			total += n
		}
	}
	return total
}

var labelPattern = regexp.MustCompile(`(\w+)="([^"]*)"`)

// eachSeries visits a counter's series in a page of Prometheus metrics.
func eachSeries(page []byte, metric string, visit func(labels map[string]string, value int)) {
	prefix := metric + "{"
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, prefix) {
			continue
		}
		labels := map[string]string{}
		for _, match := range labelPattern.FindAllStringSubmatch(line, -1) {
			labels[match[1]] = match[2]
		}
		value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, '}')+1:]), 64)
		visit(labels, int(value))
	}
}

// housekeeping is what an API server asks of itself, and this program's look at
// its metrics. No case deploys any of it.
var housekeeping = []string{
	"leases", "endpoints", "endpointslices", "servicecidrs", "ipaddresses",
	"flowschemas", "prioritylevelconfigurations", "/metrics", "/readyz", "/healthz", "/livez",
}

// addRequests adds the requests in an API server's metrics, by verb and resource.
// This program's writes of statuses are left out, and so are watches:
// they are counted only when they end. openWatches counts those that are open.
func (c counts) addRequests(page []byte) {
	eachSeries(page, "apiserver_request_total", func(labels map[string]string, value int) {
		resource := labels["resource"]
		if resource == "" {
			resource = labels["subresource"] // a path, such as /version
		}
		if labels["verb"] != "WATCH" && labels["subresource"] != "status" && !slices.Contains(housekeeping, resource) {
			c[labels["verb"]+" "+resource] += value
		}
	})
}

// requests reads the API servers' own counters, so no proxy is in any timed path.
func (s *stage) requests() counts {
	all := counts{}
	for _, api := range s.apis {
		page, err := send(s.ctx, api.http, http.MethodGet, api.config.Host+"/metrics", nil, "")
		s.must(err)
		if all.addRequests(page); len(all) == 0 {
			s.t.Fatalf("the API server's metrics count no requests")
		}
	}
	return all
}

// jobsRunBy counts the jobs that some workers have run, by kind.
func (s *stage) jobsRunBy(workers ...*member) counts {
	jobs := counts{}
	for _, worker := range workers {
		page, err := s.get("http://" + worker.listen + "/metrics")
		s.must(err)
		eachSeries(page, "pushboat_job_duration_seconds_count", func(labels map[string]string, value int) { jobs[labels["kind"]] += value })
	}
	return jobs
}

// jobsRun counts the jobs of one kind that the present workers have run.
func (in *installation) jobsRun(kind state.JobKind) int {
	return in.jobsRunBy(in.workers...)[string(kind)]
}

// openWatches counts the watches of ConfigMaps that the API servers have open.
func (s *stage) openWatches() (n int) {
	for _, api := range s.apis {
		page, err := send(s.ctx, api.http, http.MethodGet, api.config.Host+"/metrics", nil, "")
		s.must(err)
		eachSeries(page, "apiserver_longrunning_requests", func(labels map[string]string, value int) {
			if labels["verb"] == "WATCH" && labels["resource"] == "configmaps" {
				n += value
			}
		})
	}
	return n
}
