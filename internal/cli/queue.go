package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/status"
)

func queueCommand() *cobra.Command {
	var r report
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "Show the waiting, running and retrying jobs, and the workers",
		Example: "  pushboat queue --watch\n  pushboat queue retry fetch:default/shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(cmd, &r, func(ctx context.Context) (status.Queue, error) {
				return read[status.Queue](ctx, &r.api, "/queue"+r.api.namespaceQuery())
			}, printQueue)
		},
	}
	r.flags(cmd)
	r.watchFlag(cmd)
	cmd.AddCommand(retryCommand())
	return cmd
}

func retryCommand() *cobra.Command {
	var r report
	cmd := &cobra.Command{
		Use:     "retry JOB",
		Short:   "Run a failing job now",
		Example: "  pushboat queue retry deploy:default/shop/eu-1/shop-apps-web",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(cmd, &r, func(ctx context.Context) (job status.Retried, err error) {
				err = r.api.call(ctx, http.MethodPost, "/queue/retry", status.RetryRequest{Job: args[0]}, &job)
				return job, err
			}, func(out io.Writer, job status.Retried) error {
				_, err := fmt.Fprintln(out, plain(strings.Join(append([]string{"Queued " + job.Job + "."}, job.Notes...), " ")))
				return err
			})
		},
	}
	r.flags(cmd)
	return cmd
}

func printQueue(out io.Writer, q status.Queue) error {
	age := func(seconds float64) string { return span(time.Duration(seconds * float64(time.Second))) }
	lanes := [][]string{{"LANE", "WAITING", "RUNNING", "OLDEST"}}
	for _, l := range q.Lanes {
		oldest := ""
		if l.Waiting > 0 {
			oldest = age(l.OldestSeconds)
		}
		lanes = append(lanes, []string{string(l.Name), strconv.FormatInt(l.Waiting, 10), strconv.FormatInt(l.Running, 10), oldest})
	}
	workers := [][]string{{"WORKER", "STATE", "RUNNING", "LAST SEEN", "STARTED"}}
	for _, w := range q.Workers {
		state := "alive"
		if w.Silent {
			state = "silent"
		}
		workers = append(workers, []string{w.Name, state, strconv.Itoa(w.Running), ago(w.LastSeen), ago(w.Started)})
	}
	running := [][]string{{"RUNNING", "LANE", "AGE", "WORKER"}}
	for _, j := range q.Running {
		running = append(running, []string{j.Job, string(j.Lane), age(j.AgeSeconds), j.Worker})
	}
	retrying := [][]string{{"RETRYING", "FAILURES", "NEXT", "ERROR"}}
	for _, j := range q.Retrying {
		retrying = append(retrying, []string{j.Job, strconv.Itoa(j.Failures), due(j.NextRetry), j.Error})
	}

	if err := printTable(out, lanes); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nJobs run: %d in the last minute, %d in the last half hour\n", jobsWithin(q, time.Minute), jobsWithin(q, 30*time.Minute))
	if !slices.ContainsFunc(q.Workers, func(w status.Worker) bool { return !w.Silent }) {
		fmt.Fprintln(out, "warning: no worker is running")
	}
	for _, table := range []struct {
		rows [][]string
		more int
	}{{workers, 0}, {running, q.MoreRunning}, {retrying, q.MoreRetrying}} {
		if len(table.rows) == 1 {
			continue
		}
		fmt.Fprintln(out)
		if err := printTable(out, table.rows); err != nil {
			return err
		}
		printMore(out, table.more)
	}
	return nil
}

func jobsWithin(q status.Queue, period time.Duration) (n int64) {
	intervals := int(period.Seconds()) / max(q.IntervalSeconds, 1)
	for _, count := range q.Throughput[max(len(q.Throughput)-intervals, 0):] {
		n += count.Jobs
	}
	return n
}
