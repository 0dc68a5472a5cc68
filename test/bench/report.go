package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

const method = "Everything shares these cores, on loopback, and etcd does not sync to disk. Two workers run. A small bundle is one ConfigMap, and an app is 20 objects. " +
	"Many clusters are Cluster objects, each with its own client and namespace, on a few API servers. " +
	"Requests are counted by the API servers, with no proxy but in the distant cases. Memory is the peak resident size; a worker's figures include its render processes."

// report is a whole run, as -json saves it.
type report struct {
	Started time.Time `json:"started"`
	Flags   []string  `json:"flags"`
	Machine string    `json:"machine"`
	Seconds float64   `json:"seconds"`
	Results []*result `json:"results"`
}

func newReport(t testenv.TB) *report {
	load, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		t.Fatalf("the benchmark needs Linux, as it reads CPU and memory from /proc: %v", err)
	}
	lastMinute, _, _ := strings.Cut(string(load), " ")
	kiB, _ := strconv.ParseFloat(strings.TrimSuffix(procField("/proc/meminfo", "MemTotal"), " kB"), 64)
	return &report{Started: time.Now().UTC(), Flags: os.Args[1:], Machine: fmt.Sprintf("%d cores (%s), %.0f GiB, %s, load %s at the start.",
		runtime.NumCPU(), strings.TrimSpace(procField("/proc/cpuinfo", "model name")+" "+runtime.GOARCH), kiB/(1<<20), runtime.Version(), lastMinute)}
}

func (r *report) failure() error {
	var failed []string
	for _, result := range r.Results {
		if len(result.Errors) > 0 {
			failed = append(failed, result.Case)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed cases: %s", strings.Join(failed, ", "))
	}
	return nil
}

// goals returns a line for each goal and each failed case, under a header.
func (r *report) goals() [][]string {
	lines := [][]string{append([]string{"Case"}, columns...)}
	for _, result := range r.Results {
		for _, line := range result.Rows {
			if line.Goal != nil {
				lines = append(lines, append([]string{result.Case}, line.cells()...))
			}
		}
		if len(result.Errors) > 0 {
			lines = append(lines, []string{result.Case, result.Title, "", "", "", "", "FAILED"})
		}
	}
	return lines
}

func (r *report) printSummary(w io.Writer) {
	fmt.Fprintf(w, "\nAll goals (the run took %.0f s)\n", r.Seconds)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, line := range r.goals() {
		fmt.Fprintln(table, "  "+strings.Join(line, "\t"))
	}
	table.Flush()
}

func (r *report) markdown() string {
	var text strings.Builder
	table := func(lines [][]string) {
		for i, line := range lines {
			fmt.Fprintf(&text, "| %s |\n", strings.Join(line, " | "))
			if i == 0 {
				fmt.Fprintln(&text, strings.Repeat("|---", len(line))+"|")
			}
		}
		fmt.Fprintln(&text)
	}
	goals, costs := r.goals(), [][]string{{"Case", "Timed", "Time", "API requests", "CPU and peak memory"}}
	for _, result := range r.Results {
		for _, line := range goals {
			if line[0] == result.Case {
				line[0] += ": " + result.Title
				break
			}
		}
		for _, u := range result.Usage {
			costs = append(costs, []string{
				result.Case, fmt.Sprintf("%s (%d×)", u.Name, u.Parts), seconds.format(u.Seconds), strconv.Itoa(u.Requests.total()), u.processes(),
			})
		}
	}
	table(goals)
	table(costs)
	fmt.Fprintf(&text, "Measured on %s with `%s`: %s %s\n\n", r.Started.Format(time.DateOnly), strings.Join(append([]string{"bench"}, r.Flags...), " "), r.Machine, method)
	for _, result := range r.Results {
		if len(result.Notes) > 0 {
			fmt.Fprintf(&text, "- **%s.** %s\n", result.Case, strings.Join(result.Notes, " "))
		}
	}
	return text.String()
}

// save writes the results, and beside them the chart and the table.
func (r *report) save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = os.WriteFile(path, append(data, '\n'), 0o600)
	}
	if err != nil {
		return err
	}
	return redraw(path)
}

// redraw writes the chart and the table of saved results.
func redraw(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var r report
	if err := json.Unmarshal(data, &r); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	base := strings.TrimSuffix(filepath.Clean(path), ".json")
	return errors.Join(os.WriteFile(base+".svg", []byte(r.chart()), 0o600), os.WriteFile(base+".md", []byte(r.markdown()), 0o600))
}
