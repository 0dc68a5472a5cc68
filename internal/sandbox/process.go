package sandbox

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/pushboat/pushboat/internal/render"
)

const watchInterval = 10 * time.Millisecond

var errDied = errors.New("the rendering process died")

// limitError names the limit that a render passed.
type limitError string

func (e limitError) Error() string { return "rendering " + string(e) }

// process is the parent's side of a child.
type process struct {
	options  Options
	cmd      *exec.Cmd
	requests *gob.Encoder
	replies  *gob.Decoder
	crash    crashLog
	// stop kills the process and waits for it. It may be called more than once.
	stop   func()
	expiry *time.Timer
}

func start(o Options) (*process, error) {
	program := "/proc/self/exe" // It stays this version when the file is replaced.
	if runtime.GOOS != "linux" {
		var err error
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	p := &process{options: o}
	p.cmd = &exec.Cmd{
		Path:   program,
		Args:   []string{os.Args[0], childFlag, strconv.FormatInt(o.MemoryBytes, 10)},
		Env:    []string{},
		Stderr: &p.crash,
	}
	stdin, inErr := p.cmd.StdinPipe()
	stdout, outErr := p.cmd.StdoutPipe()
	// With Err set, Start fails, and closes whichever pipe was opened.
	p.cmd.Err = errors.Join(inErr, outErr)
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start a process: %w", err)
	}
	p.requests, p.replies = gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	p.stop = sync.OnceFunc(func() {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
	return p, nil
}

// render returns the child's result. After an error the process is gone.
func (p *process) render(ctx context.Context, r request, lookup render.Lookup) (result reply, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	cancelStop := context.AfterFunc(ctx, p.stop)
	go p.watchMemory(ctx, abort)

	result, err = p.exchange(r, lookup, abort)
	stillRunning := cancelStop()
	if stillRunning && err == nil {
		return result, nil
	}
	p.stop()
	switch {
	case ctx.Err() != nil:
		return reply{}, context.Cause(ctx)
	case p.crash.stackOverflow:
		return reply{}, limitError(fmt.Sprintf("passed the stack limit of %d MiB; does a template or a value contain itself?", MaxStackSize>>20))
	case p.crash.outOfMemory || p.cmd.ProcessState.ExitCode() == exitMemory:
		return reply{}, p.memoryError()
	}
	return reply{}, fmt.Errorf("%w: %s", errDied, p.cmd.ProcessState)
}

// exchange sends a request, and answers the lookups of the child until it gives its result.
func (p *process) exchange(r request, lookup render.Lookup, abort func(error)) (reply, error) {
	left := p.options.Timeout
	for lookups := 0; ; lookups++ {
		began := time.Now()
		clock := time.AfterFunc(left, func() {
			abort(limitError(fmt.Sprintf("passed the time limit of %s; does a template never end?", p.options.Timeout)))
		})
		var got reply
		err := p.requests.Encode(r)
		if err == nil {
			err = p.replies.Decode(&got)
		}
		clock.Stop()
		left -= time.Since(began)
		if err != nil || got.Question == nil {
			return got, err
		}
		if lookups == MaxLookups {
			err = limitError(fmt.Sprintf("passed the limit of %d lookups", MaxLookups))
			abort(err)
			return reply{}, err
		}
		r = got.Question.answer(lookup)
	}
}

func (p *process) memoryError() error {
	return limitError(fmt.Sprintf("passed the memory limit of %d MiB", p.options.MemoryBytes>>20))
}

func (p *process) watchMemory(ctx context.Context, abort func(error)) {
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if p.memory() > p.options.MemoryBytes {
			abort(p.memoryError())
		}
	}
}

// memory is what the process holds beyond the program's file, or 0 on a
// system without /proc.
func (p *process) memory() int64 {
	var size, resident, shared int64
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.cmd.Process.Pid))
	_, _ = fmt.Sscan(string(text), &size, &resident, &shared)
	return (resident - shared) * int64(os.Getpagesize())
}

// crashLog looks for the Go runtime's fatal errors in a child's standard error.
// It passes nothing on, since Helm's warnings there can quote secret values.
type crashLog struct {
	tail                       []byte
	stackOverflow, outOfMemory bool
}

func (l *crashLog) Write(data []byte) (int, error) {
	l.tail = append(l.tail, data...)
	has := func(text string) bool { return bytes.Contains(l.tail, []byte("fatal error: "+text)) }
	l.stackOverflow = l.stackOverflow || has("stack overflow")
	l.outOfMemory = l.outOfMemory || has("out of memory") || has("runtime: out of memory") || has("runtime: cannot allocate")
	l.tail = bytes.Clone(l.tail[max(len(l.tail)-64, 0):])
	return len(data), nil
}
