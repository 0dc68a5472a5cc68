package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// result is what one case found.
type result struct {
	Case  string   `json:"case"`
	Title string   `json:"title"`
	Rows  []row    `json:"rows"`
	Usage []*usage `json:"usage,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Errors mean that the case failed, which is worse than missing a goal.
	Errors []string `json:"errors,omitempty"`
	// Seconds is how long the case took, with its own set-up.
	Seconds float64 `json:"seconds"`
}

// row is one figure.
type row struct {
	Name      string  `json:"name"`
	Unit      unit    `json:"unit"`
	Value     float64 `json:"value"`
	Floor     float64 `json:"floor,omitempty"`
	FloorName string  `json:"floorName,omitempty"`
	// Goal is the most that the ratio may be or, with no floor, the value.
	Goal *float64 `json:"goal,omitempty"`
}

// compare adds a figure whose ratio to a floor has a goal.
func (r *result) compare(name string, u unit, value, floor float64, floorName string, goal float64) {
	r.Rows = append(r.Rows, row{Name: name, Unit: u, Value: value, Floor: floor, FloorName: floorName, Goal: &goal})
}

// contrast adds a figure and its floor, with no goal.
func (r *result) contrast(name string, u unit, value, floor float64, floorName string) {
	r.Rows = append(r.Rows, row{Name: name, Unit: u, Value: value, Floor: floor, FloorName: floorName})
}

// limit adds a figure that has a goal of its own.
func (r *result) limit(name string, u unit, value, goal float64) {
	r.Rows = append(r.Rows, row{Name: name, Unit: u, Value: value, Goal: &goal})
}

// show adds a figure with no goal.
func (r *result) show(name string, u unit, value float64) {
	r.Rows = append(r.Rows, row{Name: name, Unit: u, Value: value})
}

func (r *result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// judged returns what the goal applies to.
func (r row) judged() (float64, unit) {
	if r.FloorName != "" {
		return r.Value / r.Floor, factor
	}
	return r.Value, r.Unit
}

func (r row) met() bool {
	value, _ := r.judged()
	return r.Goal == nil || value <= *r.Goal
}

var columns = []string{"Figure", "Pushboat", "Floor", "Ratio", "Goal", "Result"}

// cells fills the columns.
func (r row) cells() []string {
	var floor, ratio, goal, verdict string
	value, u := r.judged()
	if r.FloorName != "" {
		floor, ratio = r.Unit.format(r.Floor)+" ("+r.FloorName+")", u.format(value)
	}
	if r.Goal != nil {
		if goal, verdict = "≤ "+u.format(*r.Goal), "met"; !r.met() {
			verdict = "MISSED"
		}
	}
	return []string{r.Name, r.Unit.format(r.Value), floor, ratio, goal, verdict}
}

// unit is what follows a number.
type unit string

const (
	number    unit = ""
	seconds   unit = "s"
	factor    unit = "×"
	percent   unit = "%"
	kibibytes unit = "KiB"
	mebibytes unit = "MiB"
	kilobytes unit = "KB"
	megabytes unit = "MB"
)

// format keeps three digits, or all before the point.
func (u unit) format(value float64) string {
	suffix := " " + string(u)
	switch {
	case u == number || u == factor || u == percent:
		suffix = string(u)
	case u == seconds && value > 0 && value < 1e-3:
		value, suffix = value*1e6, " µs"
	case u == seconds && value > 0 && value < 1:
		value, suffix = value*1e3, " ms"
	}
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64) + suffix
	}
	return strconv.FormatFloat(value, 'g', 3, 64) + suffix
}

// print shows the result, with the servers' CPU and each kind of request if detail is set.
func (r *result) print(w io.Writer, detail bool) {
	fmt.Fprintf(w, "\n%s: %s (took %.0f s)\n", r.Case, r.Title, r.Seconds)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, line := range r.Rows {
		if i == 0 {
			fmt.Fprintln(table, "  "+strings.Join(columns, "\t"))
		}
		fmt.Fprintln(table, "  "+strings.Join(line.cells(), "\t"))
	}
	table.Flush()
	for _, u := range r.Usage {
		fmt.Fprintf(w, "  Cost of %q, %d timed in %s: %d API requests; %s\n", u.Name, u.Parts, seconds.format(u.Seconds), u.Requests.total(), u.processes())
		if detail {
			fmt.Fprintf(w, "    CPU of the rest: %s\n", list(u.ServerCPU, seconds.format))
			fmt.Fprintf(w, "    Requests: %s\n", list(u.Requests, strconv.Itoa))
		}
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, "  "+note)
	}
	for _, cause := range r.Errors {
		fmt.Fprintln(w, "  FAILED: "+cause)
	}
}

// ownCPU sums the seconds of Pushboat's processes and Redis.
func (u *usage) ownCPU() float64 { return sum(slices.Collect(maps.Values(u.CPU))) }

// workerPeaks returns each worker's peak bytes.
func (u *usage) workerPeaks() (peaks []float64) {
	for name, peak := range u.Peak {
		if strings.HasPrefix(name, "worker") {
			peaks = append(peaks, peak)
		}
	}
	return peaks
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func (u *usage) processes() string {
	costs := map[string]string{}
	for name, spent := range u.CPU {
		costs[name] = fmt.Sprintf("%.2f s CPU and %s", spent, mebibytes.format(u.Peak[name]/(1<<20)))
	}
	return list(costs, func(cost string) string { return cost })
}

func list[T any](values map[string]T, format func(T) string) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		items = append(items, name+" "+format(values[name]))
	}
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ", ")
}
