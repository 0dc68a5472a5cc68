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

	"github.com/pushboat/pushboat/internal/memory"
)

const watchInterval = 10 * time.Millisecond

var errDied = errors.New("the rendering process died")

// limitError names the limit that a render passed.
type limitError struct{ error }

func passed(format string, args ...any) error {
	return limitError{fmt.Errorf("rendering passed the "+format, args...)}
}

func (e limitError) Unwrap() error { return e.error }

// process is the parent's side of a child.
type process struct {
	options  Options
	claim    *memory.Claim
	cmd      *exec.Cmd
	requests *gob.Encoder
	replies  *gob.Decoder
	sent     sent
	crash    crashLog
	// stop kills the process, waits for it, and releases its claim. It may be called more than once.
	stop   func()
	expiry *time.Timer
}

func start(o Options, claim *memory.Claim) (*process, error) {
	program := "/proc/self/exe" // It stays this version when the file is replaced.
	if runtime.GOOS != "linux" {
		var err error
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	p := &process{options: o, claim: claim}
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
		claim.Release()
	})
	return p, nil
}

// render returns the child's result. After an error the process is gone.
func (p *process) render(ctx context.Context, t task) (result reply, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	cancelStop := context.AfterFunc(ctx, p.stop)
	stopWatching := p.watchMemory(abort)

	result, err = p.exchange(ctx, t, abort)
	stopWatching()
	stillRunning := cancelStop()
	if stillRunning && err == nil {
		return result, nil
	}
	p.stop()
	p.claim.Release() // It may have grown while the process was being stopped.
	switch {
	case ctx.Err() != nil:
		return reply{}, context.Cause(ctx)
	case p.crash.stackOverflow:
		return reply{}, passed("stack limit of %d MiB; does a template or a value contain itself?", MaxStackSize>>20)
	case p.crash.outOfMemory || p.cmd.ProcessState.ExitCode() == exitMemory:
		return reply{}, p.memoryError()
	}
	return reply{}, fmt.Errorf("%w: %s", errDied, p.cmd.ProcessState)
}

// exchange sends a request, and answers the questions of the child until it gives its result.
func (p *process) exchange(ctx context.Context, t task, abort func(error)) (reply, error) {
	left, r := p.options.Timeout, p.sent.shorten(t.request)
	for lookups := 0; ; lookups++ {
		began := time.Now()
		clock := time.AfterFunc(left, func() {
			abort(limitError{fmt.Errorf("%w of %s; does a template never end?", ErrTimeLimit, p.options.Timeout)})
		})
		var got reply
		err := p.requests.Encode(r)
		if err == nil {
			err = p.replies.Decode(&got)
		}
		clock.Stop()
		left -= time.Since(began)
		switch {
		case err != nil || got.Problem != nil:
			return got, err
		case got.Question == nil:
			return p.receive(ctx, t.bundle, got.Size, abort)
		case lookups == MaxLookups:
			err = passed("limit of %d lookups", MaxLookups)
			abort(err)
			return reply{}, err
		}
		r = got.Question.answer(t.lookup)
	}
}

// receive reads the output that the child has announced, once the job has room for it.
func (p *process) receive(ctx context.Context, bundle string, size int64, abort func(error)) (got reply, err error) {
	if err := ClaimOutput(ctx, bundle, size); err != nil {
		abort(err)
		return got, err
	}
	err = p.replies.Decode(&got)
	return got, err
}

func (p *process) memoryError() error {
	return passed("memory limit of %d MiB (--render-memory)", p.options.MemoryBytes>>20)
}

// watchMemory has the claim follow the process's size, and aborts the render if it cannot.
func (p *process) watchMemory(abort func(error)) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for tick := time.Tick(watchInterval); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			if size := p.memory(); size > p.options.MemoryBytes {
				abort(p.memoryError())
			} else if !p.claim.TryGrow(size) {
				abort(outgrownError{size})
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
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
