package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// usage is what the timed parts of a measurement cost, in sum.
type usage struct {
	Name     string  `json:"name"`
	Parts    int     `json:"parts"`
	Seconds  float64 `json:"seconds"`
	Requests counts  `json:"requests"`
	// CPU is in seconds, and Peak in resident bytes, for each of Pushboat's processes and Redis.
	CPU  map[string]float64 `json:"cpu"`
	Peak map[string]float64 `json:"peakBytes"`
	// ServerCPU is that of everything else.
	ServerCPU map[string]float64 `json:"serverCPU"`
}

// meter adds up an installation's usage. It reads CPU and requests only before and after each part.
type meter struct {
	*installation
	*usage
	profiles []func()
	// killed is the last reading of the worker that the present part has killed.
	killed processTable
}

// meter adds a usage to r. With -profile, it profiles until close; name is part of the files' names.
func (in *installation) meter(r *result, name string) *meter {
	m := &meter{installation: in, usage: &usage{
		Name: name, Requests: counts{}, CPU: map[string]float64{}, Peak: map[string]float64{}, ServerCPU: map[string]float64{},
	}}
	r.Usage = append(r.Usage, m.usage)
	for _, member := range in.members() {
		if member.pprof != "" {
			m.startProfile(member, filepath.Join(in.profile, r.Case+"-"+strings.ReplaceAll(name, " ", "-")+"-"+member.name))
		}
	}
	return m
}

// during meters one part, and returns its API requests.
func (m *meter) during(part func()) counts {
	own := map[string]int{"Redis": m.redis.Process().PID()}
	for _, member := range m.members() {
		own[member.name] = member.PID()
	}
	earlier := m.requests()
	m.sleep(20 * time.Millisecond) // for the API servers to get over that
	before := m.processes()
	for _, pid := range own {
		before.resetPeak(pid)
	}

	peaks := samplePeaks(own)
	defer peaks()

	start := time.Now()
	part()
	m.Seconds += time.Since(start).Seconds()
	m.Parts++

	after, self := m.processes(), os.Getpid()
	for pid, stat := range m.killed {
		// Its CPU now counts among this program's ended children, but was not git's.
		if after[pid] = stat; stat.parent == self {
			m.ServerCPU["git"] -= stat.own + stat.reaped
		}
	}
	m.killed = nil
	spent := func(pid int) float64 { return after.cpu(pid) - before.cpu(pid) }
	for name, pid := range own {
		m.CPU[name] += spent(pid)
		m.Peak[name] = max(m.Peak[name], after.peak(pid), peaks()[name])
	}
	for _, api := range m.apis {
		m.ServerCPU[api.name()] += spent(api.process.PID())
	}
	if etcd := testenv.EtcdProcess(); etcd != nil {
		m.ServerCPU["etcd"] += spent(etcd.PID())
	}
	// The git server is `git http-backend`, run by this program for each request.
	m.ServerCPU["git"] += after[self].reaped - before[self].reaped
	m.ServerCPU["this program"] += after[self].own - before[self].own

	requests := m.requests().since(earlier)
	for name, n := range requests {
		m.Requests[name] += n
	}
	return requests
}

// kill ends a worker in the middle of a part, and keeps what it has cost.
func (m *meter) kill(worker *member) {
	table := m.processes()
	m.Peak[worker.name], m.killed = table.peak(worker.PID()), processTable{}
	worker.Kill()
	for _, pid := range table.family(worker.PID()) {
		m.killed[pid] = table[pid]
	}
	m.workers = slices.DeleteFunc(m.workers, func(w *member) bool { return w == worker })
}

func (m *meter) processes() processTable {
	table, err := readProcesses()
	m.must(err)
	return table
}

func (m *meter) startProfile(member *member, path string) {
	url := "http://" + member.pprof + "/debug/pprof/"
	body, end := io.Pipe()
	m.t.Cleanup(func() { _ = end.Close() })
	request, err := http.NewRequestWithContext(m.ctx, http.MethodPut, url+"profile", body)
	m.must(err)
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // closed when the profile is saved
	m.must(err)
	if response.StatusCode != http.StatusOK {
		m.t.Fatalf("profile the %s: %s", member.name, response.Status)
	}
	m.profiles = append(m.profiles, func() {
		defer response.Body.Close()
		m.must(end.Close())
		cpu, err := io.ReadAll(response.Body)
		if member.Exited() {
			return
		}
		m.must(err)
		heap, err := m.get(url + "heap")
		m.must(err)
		for kind, data := range map[string][]byte{"cpu": cpu, "heap": heap} {
			m.must(os.WriteFile(fmt.Sprintf("%s.%s.prof", path, kind), data, 0o600))
		}
	})
}

// close saves the profiles. It may be called again.
func (m *meter) close() {
	profiles := m.profiles
	m.profiles = nil
	for _, save := range profiles {
		save()
	}
}
