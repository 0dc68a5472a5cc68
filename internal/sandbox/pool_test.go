package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

const (
	endless    = `{{ range until 100000 }}{{ range 100000000 }}{{ end }}{{ end }}`
	lookupOnce = `{{ $_ := lookup "v1" "Pod" "a" "b" }}`
	configMap  = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	parentMode = "be-a-parent"
)

func TestMain(m *testing.M) {
	Serve()
	if len(os.Args) == 2 && os.Args[1] == parentMode {
		beAParent()
	}
	os.Exit(m.Run())
}

// beAParent prints its child's process ID once that is in an endless render.
func beAParent() {
	p := New(Options{})
	_, _ = p.Render(context.Background(), chart(configMap), nil)
	pid := p.idle[0].cmd.Process.Pid
	_, _ = p.Render(context.Background(), chart(lookupOnce+endless), func(_, _, _, _ string) (map[string]any, error) {
		fmt.Println(pid)
		return nil, nil
	})
	os.Exit(1)
}

func chart(template string) render.Input {
	return render.Input{Name: "web", Dir: "app", Namespace: "prod", Files: bundle.Files{
		"app/Chart.yaml":       []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n"),
		"app/templates/a.yaml": []byte(template),
	}}
}

func withValue(value any) render.Input {
	in := chart(configMap)
	in.Options.Helm.Values = map[string]any{"a": value}
	return in
}

func newPool(t testing.TB, o Options) *Pool {
	p := New(o)
	t.Cleanup(p.Close)
	return p
}

func findNothing(_, _, _, _ string) (map[string]any, error) { return nil, nil }

func mustRender(t testing.TB, p *Pool) {
	t.Helper()
	if out, err := p.Render(t.Context(), chart(configMap), nil); err != nil || len(out.Objects) != 1 {
		t.Fatalf("got %v, %v", out, err)
	}
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
	t.Fatalf("process %d still ran", pid)
}

func TestAChildRendersAsItsParentWould(t *testing.T) {
	lookup := func(_, _, _, name string) (map[string]any, error) {
		switch name {
		case "denied":
			return nil, errors.New("forbidden")
		case "absent":
			return nil, nil
		}
		return map[string]any{"count": int64(1000000)}, nil
	}
	p := newPool(t, Options{})
	for _, in := range []render.Input{
		chart(configMap + `data: {a: "{{ (lookup "v1" "Pod" "" "a").count }} {{ lookup "v1" "Pod" "" "absent" }}", b: 3}`),
		chart(`{{ lookup "v1" "Pod" "" "denied" }}`),
		chart("\n{{ fail `no` }}"),
		chart(""),
		withValue([]any{1e6, nil, map[string]any{}, "${ add 1 2 }"}),
		{Dir: ".", Files: bundle.Files{"kustomization.yaml": []byte("resources: [a.yaml, b.yaml]"), "a.yaml": []byte(configMap), "b.yaml": {}}},
	} {
		want, wantErr := render.Render(t.Context(), in, lookup)
		if got, err := p.Render(t.Context(), in, lookup); !reflect.DeepEqual(got, want) || !errors.Is(err, wantErr) {
			t.Errorf("got %+v, %v\nwant %+v, %v", got, err, want, wantErr)
		}
	}
}

func TestAChildGetsAChartAndSendsItsCRDsOnlyWhenTheyChange(t *testing.T) {
	withCRD := func(name string, enabled bool) render.Input {
		in := withValue(enabled)
		in.Files["app/Chart.yaml"] = []byte("{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0, condition: a}]}")
		in.Files["app/charts/sub/Chart.yaml"] = []byte("{apiVersion: v2, name: sub, version: 1.0.0}")
		in.Files["app/charts/sub/crds/a.yaml"] = []byte("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + name + "}}")
		return in
	}
	p := newPool(t, Options{})
	mustRender(t, p)
	for i, step := range []struct {
		in                    render.Input
		sendsFiles, keepsCRDs bool
	}{
		{withCRD("a", true), true, false},
		{withCRD("a", true), false, true},
		{withCRD("a", false), false, false},
		{withCRD("a", true), false, false},
		{withCRD("b", true), true, false},
		{chart("{{ fail `no` }}"), true, true},
		{withCRD("b", true), true, false},
	} {
		before := p.idle[0].sent
		want, wantErr := render.Render(t.Context(), step.in, nil)
		got, err := p.Render(t.Context(), step.in, nil)
		if !reflect.DeepEqual(got, want) || !errors.Is(err, wantErr) {
			t.Fatalf("step %d: got %+v, %v\nwant %+v, %v", i, got, err, want, wantErr)
		}
		after := p.idle[0].sent
		keepsCRDs := len(before.crds) > 0 && slices.Equal(before.crds, after.crds)
		sendsFiles := !before.shorten(request{Files: step.in.Files}).SameFiles
		if sendsFiles != step.sendsFiles || keepsCRDs != step.keepsCRDs {
			t.Errorf("step %d: the files were sent: %t, and the CRDs kept: %t", i, sendsFiles, keepsCRDs)
		}
		for _, crd := range got.CRDs {
			crd.SetName("changed")
		}
	}
}

func TestARunawayRenderIsEndedAndTheLimitNamed(t *testing.T) {
	brief, small := Options{Timeout: 300 * time.Millisecond}, Options{MemoryBytes: 96 << 20}
	for name, c := range map[string]struct {
		options Options
		in      render.Input
		want    string
	}{
		"endless chart":   {brief, chart(endless), "time limit of 300ms"},
		"endless value":   {brief, withValue("${ range 100000000000 }${ end }"), "time limit of 300ms"},
		"growing string":  {small, chart(`{{ $s := "x" }}{{ range 29 }}{{ $s = print $s $s }}{{ end }}`), "memory limit of 96 MiB"},
		"one allocation":  {small, withValue(`${ repeat 500000000 "x" }`), "memory limit of 96 MiB"},
		"circular value":  {Options{}, chart(`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`), "stack limit of 128 MiB"},
		"endless lookups": {Options{}, chart(`{{ range 20000 }}` + lookupOnce + `{{ end }}`), "limit of 10000 lookups"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, c.options)
			_, err := p.Render(t.Context(), c.in, findNothing)
			if problem, ok := errors.AsType[bundle.Problem](err); !ok || !strings.Contains(problem.Message, c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			p.options.Timeout = time.Minute
			mustRender(t, p)
		})
	}
}

func TestTimeInLookupsDoesNotCount(t *testing.T) {
	p := newPool(t, Options{})
	mustRender(t, p)
	p.idle[0].options.Timeout = time.Second
	_, err := p.Render(t.Context(), chart(lookupOnce), func(_, _, _, _ string) (map[string]any, error) {
		time.Sleep(1200 * time.Millisecond)
		return nil, nil
	})
	if err != nil {
		t.Error(err)
	}
}

func TestCancellingOrClosingKillsTheChild(t *testing.T) {
	for _, want := range []error{context.Canceled, errClosed} {
		p := newPool(t, Options{})
		mustRender(t, p)
		pid := p.idle[0].cmd.Process.Pid
		ctx, cancel := context.WithCancel(t.Context())
		_, err := p.Render(ctx, chart(lookupOnce+endless), func(_, _, _, _ string) (map[string]any, error) {
			if errors.Is(want, errClosed) {
				go p.Close()
			} else {
				cancel()
			}
			return nil, nil
		})
		cancel()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		awaitExit(t, pid)
	}
}

func TestChildrenAreReusedReplacedAndRetired(t *testing.T) {
	p := newPool(t, Options{})
	if _, err := p.Render(t.Context(), render.Input{Dir: ".", Files: bundle.Files{"a.yaml": []byte(configMap)}}, nil); err != nil || len(p.idle) > 0 {
		t.Fatalf("a plain bundle gave %v and %d processes", err, len(p.idle))
	}
	mustRender(t, p)
	first := p.idle[0]
	if mustRender(t, p); len(p.idle) != 1 || p.idle[0] != first {
		t.Error("the process was not reused")
	}
	if environment := first.cmd.Environ(); len(environment) > 0 {
		t.Errorf("the child has %d environment variables", len(environment))
	}
	if err := first.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	mustRender(t, p)
	pid := p.idle[0].cmd.Process.Pid
	p.idleLife = time.Millisecond
	mustRender(t, p)
	awaitExit(t, pid)
}

func TestAChildDiesWithItsParent(t *testing.T) {
	parent := exec.CommandContext(t.Context(), os.Args[0], parentMode)
	stdout, err := parent.StdoutPipe()
	if err := errors.Join(err, parent.Start()); err != nil {
		t.Fatal(err)
	}
	var pid int
	_, err = fmt.Fscan(bufio.NewReader(stdout), &pid)
	_ = parent.Process.Kill()
	_, _ = io.Copy(io.Discard, stdout)
	_ = parent.Wait()
	if err != nil {
		t.Fatal(err)
	}
	awaitExit(t, pid)
}

func TestEndlessRendersForManyClustersStarveNoOther(t *testing.T) {
	p := newPool(t, Options{Processes: 2, Timeout: time.Hour})
	p.turns.maxWait = 100 * time.Millisecond
	const bundles, clusters = 2, 20
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	results, started := make(chan error, bundles*clusters), make(chan bool, bundles*clusters)
	for i := range bundles * clusters {
		in := chart(lookupOnce + endless)
		in.Name, in.Namespace = fmt.Sprint("b", i%bundles), fmt.Sprint("c", i)
		group.Go(func() {
			_, err := p.Render(ctx, in, func(_, _, _, _ string) (map[string]any, error) {
				started <- true
				return nil, nil
			})
			results <- err
		})
	}
	for range bundles * (clusters - trialTurns) {
		if err := <-results; !errors.Is(err, ErrBusy) {
			t.Fatalf("got %v, want ErrBusy", err)
		}
	}
	for range bundles * trialTurns {
		<-started
	}
	mustRender(t, p)
}

func TestHangingClustersHoldUpNoOtherOfTheSameBundle(t *testing.T) {
	p := newPool(t, Options{Processes: 2})
	var group sync.WaitGroup
	hanging, recovered := make(chan bool), make(chan bool)
	for range 2 {
		group.Go(func() {
			_, _ = p.Render(t.Context(), chart(lookupOnce), func(_, _, _, _ string) (map[string]any, error) {
				hanging <- true
				<-recovered
				return nil, nil
			})
		})
		<-hanging
	}
	if _, err := p.Render(t.Context(), chart(lookupOnce), findNothing); err != nil {
		t.Error(err)
	}
	close(recovered)
	group.Wait()
}

func BenchmarkRender(b *testing.B) {
	in := chart(`{{ range 20 }}` + "---\n" + configMap + "data: {{ toJson $.Release }}\n{{ end }}")
	for name, run := range map[string]func(context.Context, render.Input, render.Lookup) (render.Output, error){
		"in-process": render.Render, "sandbox": newPool(b, Options{}).Render,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := run(b.Context(), in, nil); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
