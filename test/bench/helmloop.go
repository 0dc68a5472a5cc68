package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

// helmLoop is the program in the folder helmloop, which is the floor of the cases with charts.
type helmLoop struct {
	*stage
	program string
}

// helmWork is the program's input. Its fields are described there.
type helmWork struct {
	Chart    string
	Parallel int
	Install  bool
	Releases []helmRelease
}

type helmRelease struct {
	Kubeconfig, Name string
	Values           any
	Offline          bool
}

func (s *stage) buildHelmLoop() helmLoop {
	program := filepath.Join(s.t.TempDir(), "helmloop")
	s.output(testenv.Command{
		Path: testenv.Program(s.t, "go"), Args: []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", program, "."},
		Dir: filepath.Join(testenv.Root(s.t), "test", "bench", "helmloop"),
	})
	return helmLoop{s, program}
}

func (h helmLoop) run(work helmWork) time.Duration {
	data, err := json.Marshal(work)
	h.must(err)
	path := h.program + ".json"
	h.must(os.WriteFile(path, data, 0o600))
	took, err := time.ParseDuration(h.output(testenv.Command{Path: h.program, Args: []string{path}, Env: []string{"GOGC=", "GOMEMLIMIT="}}) + "s")
	h.must(err)
	return took
}

// output runs a program to its end, and returns the last line that it wrote.
func (s *stage) output(c testenv.Command) string {
	p := testenv.Start(s.t, c)
	select {
	case <-p.Done():
	case <-s.ctx.Done():
		s.t.Fatalf("interrupted")
	case <-time.After(s.patience):
	}
	if err := p.Wait(time.Second); err != nil {
		s.t.Fatalf("%s: %v\n%s", filepath.Base(c.Path), err, p.Tail(20))
	}
	return strings.TrimSpace(p.Tail(1))
}
