package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// ticksPerSecond is the unit of CPU time in /proc, on every Linux.
const ticksPerSecond = 100

// processStat is what /proc/PID/stat says, with CPU in seconds.
type processStat struct {
	parent int
	// reaped is the CPU of the children that have ended.
	own, reaped float64
}

// processTable holds every process, by its id.
type processTable map[int]processStat

func readProcesses() (processTable, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("CPU and memory are read from Linux's /proc: %w", err)
	}
	table := processTable{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		data, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have ended
		// The fields after the name, which may hold anything, start with the third.
		if fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:])); len(fields) > 14 {
			field := func(n int) float64 { value, _ := strconv.ParseFloat(fields[n-3], 64); return value }
			table[pid] = processStat{int(field(4)), (field(14) + field(15)) / ticksPerSecond, (field(16) + field(17)) / ticksPerSecond}
		}
	}
	return table, nil
}

// family returns a process with its children, in which a worker renders charts.
func (t processTable) family(pid int) []int {
	pids := []int{pid}
	for child, stat := range t {
		if stat.parent == pid {
			pids = append(pids, child)
		}
	}
	return pids
}

func (t processTable) cpu(pid int) (total float64) {
	for _, pid := range t.family(pid) {
		total += t[pid].own + t[pid].reaped
	}
	return total
}

// resetPeak starts the family's peak memory afresh. Where Linux refuses, the
// peak stays that of the process's whole life, which is no lower.
func (t processTable) resetPeak(pid int) {
	for _, pid := range t.family(pid) {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
	}
}

// peak sums the family's peak resident bytes.
func (t processTable) peak(pid int) (total float64) {
	for _, pid := range t.family(pid) {
		total += memoryOf(pid, "VmHWM")
	}
	return total
}

// samplePeaks follows the peaks of some families, since a child takes its own with it when it ends.
// The function that it returns ends that, and gives the highest sum of each. It may be called again.
func samplePeaks(pids map[string]int) func() map[string]float64 {
	peaks := map[string]float64{}
	stop := every(250*time.Millisecond, func() {
		table, _ := readProcesses() // the meter's own readings report a failure
		for name, pid := range pids {
			peaks[name] = max(peaks[name], table.peak(pid))
		}
	})
	return func() map[string]float64 {
		stop()
		return peaks
	}
}

// memoryOf reads a size in /proc/PID/status, in bytes. It is 0 for a process that has ended.
func memoryOf(pid int, field string) float64 {
	kiB, _ := strconv.ParseFloat(strings.TrimSuffix(procField(fmt.Sprintf("/proc/%d/status", pid), field), " kB"), 64)
	return kiB * 1024
}

// procField reads a line such as "name: value", and is empty if there is none.
func procField(path, name string) string {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
