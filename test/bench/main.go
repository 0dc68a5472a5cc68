// Command bench measures the real programs against what the servers beneath them
// can do, in the same run. Run it with `make bench`, on an idle Linux machine.
//
// It exits with 1 if a case could not be run or left a wrong result in a
// cluster. A missed goal is only reported.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/pushboat/pushboat/internal/testenv"
)

func main() {
	if len(os.Args) == 4 && os.Args[1] == bareCommand {
		exit(serveBare(os.Args[2], os.Args[3]))
	}
	if len(os.Args) == 5 && os.Args[1] == standInCommand {
		exit(serveStandIn(os.Args[2], os.Args[3], os.Args[4]))
	}
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		exit(err)
	}
	if o.again != "" {
		exit(redraw(o.again))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err = testenv.Run(func(t testenv.TB) { must(t, run(ctx, t, o)) })
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(ctx context.Context, t testenv.TB, o options) (err error) {
	b := &bench{options: o, ctx: ctx, report: newReport(t)}
	if b.driftInterval, err = driftInterval(o.workerFlags); err != nil {
		return fmt.Errorf("-worker-flags: %w", err)
	}
	for _, dir := range []string{o.profile, filepath.Dir(o.json)} {
		if dir != "" {
			must(t, os.MkdirAll(dir, 0o750))
		}
	}
	if b.programs == "" {
		b.programs = testenv.Binaries(t).Dir
	}
	if b.programs, err = filepath.Abs(b.programs); err != nil {
		return err
	}
	fmt.Printf("%s\n%s\n", b.report.Machine, method)

	start := time.Now()
	b.playCases()
	b.report.Seconds = time.Since(start).Seconds()

	slices.SortStableFunc(b.report.Results, func(x, y *result) int { return slices.Index(caseNames(), x.Case) - slices.Index(caseNames(), y.Case) })
	b.report.printSummary(os.Stdout)
	if o.json != "" {
		err = b.report.save(o.json)
	}
	return errors.Join(err, b.report.failure())
}

func must(t testenv.TB, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}
