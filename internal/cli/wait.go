package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/timing"
)

// The exit statuses of wait, besides 1 for a failure.
const (
	exitTimeout = 2
	exitSkipped = 3
)

type exitError struct {
	code int
	error
}

// ExitCode is for program.Main.
func (e exitError) ExitCode() int { return e.code }

const (
	waitEvery = 500 * time.Millisecond
	// logEvery spaces the lines of a log that differ only in detail.
	logEvery = 5 * time.Second
)

// waiting is a run of the wait command.
type waiting struct {
	report
	commit         string
	timeout, grace time.Duration
	follow         bool

	progress progress
	last     status.Commit
	readErr  error // why last is out of date
}

func waitCommand() *cobra.Command {
	var w waiting
	cmd := &cobra.Command{
		Use:   "wait GITREPO --commit SHA",
		Short: "Wait until a commit is live, and fail as soon as it does",
		Long: `Wait shows a commit's progress until it has an outcome. It waits through a restart of the
API, and for a commit that is not seen yet, paused, or held up by a cluster or an approval.
A commit that was merged, or overtaken by one that contains it, shares that one's outcome.

Exit status:
  0  it is live on every cluster, or was until a commit that contains it came
  1  it failed, or the request was wrong
  2  the timeout passed
  3  it will not be deployed: it was dropped or rolled back, is on another branch, or is for no cluster`,
		Example: "  pushboat wait shop --commit $(git rev-parse HEAD)\n  pushboat wait prod/shop --commit 3f2a9c1 --timeout 30m --follow",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if w.commit, err = status.ParseCommit(w.commit); err != nil {
				return fmt.Errorf("--commit: %w", err)
			}
			if w.timeout < 0 || w.grace < 0 {
				return errors.New("--timeout and --untracked-grace must not be negative")
			}
			return w.run(cmd, w.api.repoName(args[0]))
		},
	}
	w.flags(cmd)
	f := cmd.Flags()
	f.StringVar(&w.commit, "commit", "", "the commit's hash, or its first digits; for a HelmOp, the chart's version")
	f.DurationVar(&w.timeout, "timeout", 15*time.Minute, "how long to wait; 0 means for ever")
	f.BoolVar(&w.follow, "follow", false, "if the commit is superseded, wait for the one that took its place")
	f.DurationVar(&w.grace, "untracked-grace", 90*time.Second, "how long a commit that is known only on another branch has to reach the tracked one")
	return cmd
}

func (w *waiting) run(cmd *cobra.Command, repo model.Name) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if w.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, w.timeout)
		defer cancel()
	}
	w.progress = progress{out: cmd.ErrOrStderr(), began: time.Now()}
	hasOutcome, err := w.poll(ctx, repo)
	w.progress.clear()
	if err != nil {
		return err
	}
	v := w.last.Verdict
	switch {
	case v.Outcome == "":
	case w.output.json():
		err = printJSON(out, w.last)
	default:
		fmt.Fprintf(out, "%s at %s: %s\n%s\n", plain(repo.String()), plain(model.Short(v.Commit)), verdictSummary(coloursFor(out), v), plain(v.Message))
		printCommitNotes(out, w.last)
		err = printCulprits(out, v)
	}
	switch commit := plain(model.CommitTitle(w.commit)); {
	case err != nil:
		return err
	case cmd.Context().Err() != nil && !hasOutcome:
		return errors.New("interrupted")
	case !hasOutcome && w.readErr != nil:
		return exitError{exitTimeout, fmt.Errorf("timed out after %s: %w", w.timeout, w.readErr)}
	case !hasOutcome:
		return exitError{exitTimeout, fmt.Errorf("timed out after %s waiting for %s", w.timeout, commit)}
	case v.Outcome == status.Succeeded:
		return nil
	case v.Outcome == status.Skipped:
		return exitError{exitSkipped, fmt.Errorf("%s will not be deployed", commit)}
	default:
		return fmt.Errorf("%s failed", commit)
	}
}

// poll returns false if ctx ends before the commit has an outcome.
func (w *waiting) poll(ctx context.Context, repo model.Name) (hasOutcome bool, err error) {
	for {
		hasOutcome, err := w.check(ctx, repo)
		if hasOutcome || err != nil {
			return hasOutcome, err
		}
		if !timing.Sleep(ctx, waitEvery) {
			return false, nil
		}
	}
}

// check asks for the commit once, and shows its progress. An outage is no error.
func (w *waiting) check(ctx context.Context, repo model.Name) (hasOutcome bool, err error) {
	c, err := read[status.Commit](ctx, &w.api, commitPath(repo, w.commit))
	switch {
	case err != nil && ctx.Err() != nil:
		return false, nil
	case isOutage(err):
		w.readErr = err
		w.progress.show("retrying", status.Progress{}, "Retrying: "+err.Error())
		return false, nil
	case err != nil:
		return false, err
	case c.Outcome == "":
		return false, errors.New("the reply has no outcome; is --server right?")
	}
	w.last = c
	w.commit = c.Commit
	w.readErr = nil
	switch {
	case w.follow && c.Outcome == status.Skipped && c.SupersededBy != "":
		w.commit = c.SupersededBy
	case c.Reason == status.Untracked && time.Since(w.progress.began) < w.grace:
		// It may be on its way to the tracked branch, as after a merge that makes no commit.
	case c.Outcome != status.Pending:
		return true, nil
	}
	if c.RefusedWebhooks != nil {
		c.Message += ". " + c.RefusedWebhooks.Advice()
	}
	w.progress.show(c.Commit+string(c.Reason), c.Clusters, c.Message)
	return false, nil
}

// progress keeps one line of a terminal up to date, or else writes a log.
type progress struct {
	out   io.Writer
	began time.Time

	topic, text string
	loggedAt    time.Time
}

func (p *progress) show(topic string, clusters status.Progress, message string) {
	text := plain(message)
	elapsed := time.Since(p.began).Round(time.Second)
	if clusters.Total > 0 {
		text = clusters.String() + ". " + text
	}
	if _, terminal := terminalSize(p.out); terminal {
		const length = 20
		done := min(max(length*clusters.Ready/max(clusters.Total, 1), 0), length)
		bar := coloursFor(p.out).with("32", strings.Repeat("█", done)) + strings.Repeat("░", length-done)
		fmt.Fprintf(p.out, "\r%s%s%s %s  %s%s", clearLine, wrapOff, bar, elapsed, text, wrapOn)
	} else if topic != p.topic || (text != p.text && time.Since(p.loggedAt) > logEvery) {
		fmt.Fprintf(p.out, "%6s  %s\n", elapsed, text)
		p.topic, p.text = topic, text
		p.loggedAt = time.Now()
	}
}

func (p *progress) clear() {
	if _, terminal := terminalSize(p.out); terminal {
		fmt.Fprint(p.out, "\r"+clearLine)
	}
}
