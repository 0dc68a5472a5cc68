package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/render"
)

func TestRendersThatDoNotFitSideBySideTakeTurns(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a process's size")
	}
	const limit = 256 << 20 // the race detector makes a process up to three times as large
	shared := memory.NewPool(memory.Limits{Size: limit + firstClaim, Reserve: firstClaim, Small: firstClaim})
	p := newPool(t, Options{MemoryBytes: limit, Memory: shared, Processes: 4})
	var renders sync.WaitGroup
	for i, megabytes := range []int{60, 500, 60, 60, 500, 60, 60, 0} {
		renders.Go(func() {
			in := chart(fmt.Sprintf(`{{ $s := repeat %d "x" }}{{ range 300000 }}{{ end }}`, megabytes<<20) + configMap)
			in.Name = fmt.Sprint("b", i)
			_, err := p.Render(t.Context(), in, nil)
			refused := err != nil && strings.Contains(err.Error(), "memory limit of 256 MiB")
			if fits := megabytes<<20 < limit; fits && err != nil || !fits && !refused {
				t.Errorf("%d MiB: got %v", megabytes, err)
			}
		})
	}
	renders.Wait()
	p.Close()
	if usage := shared.Usage(); usage.Claimed != 0 {
		t.Errorf("%d bytes are still claimed", usage.Claimed)
	}
}

func TestPlainYAMLThatMayTakeMuchMemoryIsParsedInAProcess(t *testing.T) {
	aliases := "a0: &a0 {b: {c: {}}}\n"
	for i := range 5 {
		aliases += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	p := newPool(t, Options{MemoryBytes: 48 << 20})
	for name, text := range map[string]string{"tiny values": "spec: [" + strings.Repeat("1,", 500_000) + "]", "aliases": aliases} {
		_, err := p.Render(t.Context(), render.Input{Dir: ".", Files: bundle.Files{"a.yaml": []byte(configMap + text)}}, nil)
		if !errors.As(err, &bundle.Problem{}) || !strings.Contains(err.Error(), "memory limit of 48 MiB") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOutputThatNoJobCouldHoldFailsItsBundle(t *testing.T) {
	p := newPool(t, Options{})
	claim := memory.NewPool(memory.Limits{Size: 1 << 20}).NewClaim()
	_, err := p.Render(memory.WithClaim(t.Context(), claim), chart(configMap+`data: {a: {{ repeat 500000 "x" }} }`), nil)
	if !errors.As(err, &bundle.Problem{}) || !strings.Contains(err.Error(), "--memory-limit") {
		t.Errorf("got %v", err)
	}
	mustRender(t, p)
}
