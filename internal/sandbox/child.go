package sandbox

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"syscall"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/render"
)

const (
	// childFlag is followed by the memory limit. A program that does not call
	// Serve refuses it as an unknown flag.
	childFlag = "--render-sandbox"
	// exitMemory is the exit code of a child that finds itself past its limit.
	exitMemory = 3
	largeFiles = 1 << 20
)

// Serve returns at once, unless a Pool started this process: then it renders
// until its parent goes away, and exits. Call it first in main and TestMain.
func Serve() {
	if len(os.Args) != 3 || os.Args[1] != childFlag {
		return
	}
	memory, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		return
	}
	// A parent that is told to stop may still want its renders to finish.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	// If the whole container runs out of memory, Linux is to kill this first.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	runtime.GOMAXPROCS(2)
	debug.SetMaxStack(MaxStackSize)
	debug.SetMemoryLimit(memory / 4 * 3)

	c := &child{memory: memory, requests: make(chan request, 1), replies: gob.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr // What a library prints must not get into the replies.
	go c.listen()
	for r := range c.requests {
		result := c.render(r)
		if result.Problem == nil {
			c.send(reply{Size: result.Size})
		}
		c.send(result)
	}
}

type child struct {
	memory   int64
	requests chan request
	replies  *gob.Encoder

	// The rest is kept from the last render.
	files, chart bundle.Files
	parsed       templating.ParsedCRDs
	crds         []manifest.Object
	// crdsLength is that of their JSON.
	crdsLength int
}

// listen reads during renders too, to notice when the parent dies.
func (c *child) listen() {
	decoder := gob.NewDecoder(os.Stdin)
	for {
		var r request
		if err := decoder.Decode(&r); err != nil {
			os.Exit(0)
		}
		c.requests <- r
	}
}

func (c *child) send(r reply) {
	if err := c.replies.Encode(r); err != nil {
		os.Exit(1)
	}
}

func (c *child) render(r request) reply {
	done := make(chan struct{})
	defer close(done)
	go c.watchMemory(done)

	if !r.SameFiles {
		c.takeFiles(r)
	}
	var in render.Input
	failure := func(err error) reply { return reply{Problem: new(manifest.AsProblem(in.Dir, err))} }
	if err := json.Unmarshal(r.Input, &in); err != nil {
		return failure(err)
	}
	in.Files, in.Chart, in.ParsedCRDs = c.files, c.chart, c.parsed
	var lookup render.Lookup
	if r.Online {
		lookup = c.lookup
	}
	out, err := render.Render(context.Background(), in, lookup)
	if err != nil {
		return failure(err)
	}
	result, err := c.encode(out)
	if err != nil {
		return failure(err)
	}
	return result
}

// takeFiles also sets the pace of garbage collection. Seldom is fast, and costs little memory only while the files are small.
func (c *child) takeFiles(r request) {
	c.files, c.chart, c.parsed = r.Files, r.Chart, templating.ParsedCRDs{}
	if c.files.Size()+c.chart.Size() > largeFiles {
		debug.SetGCPercent(100)
	} else {
		debug.SetGCPercent(300)
	}
}

func (c *child) encode(out render.Output) (result reply, err error) {
	result.Size = out.Size()
	crds, crdsLength := out.CRDs, c.crdsLength
	if !slices.EqualFunc(crds, c.crds, func(a, b manifest.Object) bool { return a.Unstructured == b.Unstructured }) {
		if result.CRDs, err = json.Marshal(crds); err != nil {
			return reply{}, err
		}
		crdsLength = len(result.CRDs)
	}
	out.CRDs = nil
	if result.Output, err = json.Marshal(out); err != nil {
		return reply{}, err
	}
	if len(result.Output)+crdsLength > manifest.MaxOutputSize {
		return reply{}, manifest.ErrOutputSize
	}
	c.crds, c.crdsLength = crds, crdsLength
	return result, nil
}

func (c *child) lookup(apiVersion, kind, namespace, name string) (found map[string]any, err error) {
	c.send(reply{Question: &question{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}})
	answer := <-c.requests
	if answer.Found == nil {
		return nil, errors.New(answer.LookupError)
	}
	err = kjson.Unmarshal(answer.Found, &found)
	return found, err
}

// watchMemory ends the child once it is past its limit. It works on every system, but the
// runtime can hold it up during one long copy, so on Linux the parent watches too.
func (c *child) watchMemory(done <-chan struct{}) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-done:
			return
		case <-tick:
		}
		metrics.Read(samples)
		if used := samples[0].Value.Uint64() - samples[1].Value.Uint64(); float64(used) > float64(c.memory) {
			os.Exit(exitMemory)
		}
	}
}
