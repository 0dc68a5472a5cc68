package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// journal keeps the log of faults and pushes. A trace gets those too, merged
// with everything else that helps to explain a failure.
type journal struct {
	mu    sync.Mutex
	lines []string
	trace io.Writer // may be nil
}

func stamp(text string) string { return time.Now().Format("15:04:05.000 ") + text }

// note adds a line to the log.
func (j *journal) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	j.detail("* %s", text)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, stamp(text))
}

// detail adds a line to the trace alone.
func (j *journal) detail(format string, args ...any) {
	if j.trace == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintln(j.trace, stamp(fmt.Sprintf(format, args...)))
}

func (j *journal) tail(lines int) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.lines[max(0, len(j.lines)-lines):], "\n")
}

// output returns a writer that copies a process's log to the trace.
func (j *journal) output(name string) io.Writer { return processLog{j, name} }

type processLog struct {
	*journal
	name string
}

func (l processLog) Write(data []byte) (int, error) {
	for line := range strings.Lines(string(data)) {
		l.detail("%s: %s", l.name, strings.TrimSpace(line))
	}
	return len(data), nil
}
