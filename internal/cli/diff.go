package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/program"
	"github.com/pushboat/pushboat/internal/timing"
)

type differ struct {
	client
	request diff.Request
	output  output
	timeout time.Duration
}

func diffCommand() *cobra.Command {
	var d differ
	cmd := &cobra.Command{
		Use:   "diff GITREPO [PATH]",
		Short: "Show what a branch or a local checkout would change on each cluster",
		Long: "Shows what would change on each cluster if the GitRepo deployed --ref, or the checkout at PATH with its\n" +
			"uncommitted files, or else its own ref. It uses server-side dry runs, writes nothing, and runs no hook.\n\n" +
			"The exit code is 0 for no differences, 1 for differences, and 2 for an error.",
		Example:     "  pushboat diff shop --ref my-branch\n  pushboat diff shop . --cluster eu-1\n  pushboat diff shop --ref my-branch --output markdown",
		Args:        cobra.RangeArgs(1, 2),
		Annotations: map[string]string{program.Compares: ""},
		RunE:        d.run,
	}
	d.flags(cmd)
	f := cmd.Flags()
	f.StringVar(&d.request.Ref, "ref", "", "a branch, a tag, or a commit's full id; for a HelmOp, a version of its chart")
	f.StringSliceVar(&d.request.Clusters, "cluster", nil, "look only at this Cluster; repeatable")
	d.output.flag(cmd, formatMarkdown)
	f.DurationVar(&d.timeout, "timeout", diff.MaxWork+time.Minute, "how long to wait for the preview")
	return cmd
}

func (d *differ) run(cmd *cobra.Command, args []string) error {
	if err := refuseEmpty(cmd, "namespace", "ref", "cluster"); err != nil {
		return err
	}
	switch {
	case d.timeout <= 0:
		return errors.New("--timeout must be positive")
	case len(args) == 2 && d.request.Ref != "":
		return errors.New("give --ref or a PATH, not both")
	}
	ctx, path := cmd.Context(), repoPath(d.repoName(args[0]))
	if len(args) == 2 {
		var scope bundle.Scope
		err := d.call(ctx, http.MethodGet, path+"/paths", nil, &scope)
		if err == nil {
			d.request.Checkout, err = packCheckout(ctx, args[1], scope, cmd.ErrOrStderr())
		}
		if err != nil {
			return err
		}
	}
	result, err := d.await(ctx, path+"/diffs", cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	switch out := cmd.OutOrStdout(); d.output.format {
	case formatJSON:
		err = printJSON(out, result)
	case formatMarkdown:
		_, err = io.WriteString(out, result.Markdown())
	default:
		_, err = io.WriteString(out, result.Text())
	}
	switch {
	case err != nil || result.Outcome == diff.Unchanged:
		return err
	case result.Outcome == diff.Changed:
		return program.ErrDiffers
	}
	return errors.New("the preview has errors")
}

// await starts a preview, and polls for it: quickly at first.
func (d *differ) await(ctx context.Context, path string, progress io.Writer) (result diff.Result, err error) {
	const quietFor = 15 * time.Second
	if err := d.call(ctx, http.MethodPost, path, d.request, &result); err != nil {
		return result, err
	}
	path += "/" + url.PathEscape(result.ID)
	start := time.Now()
	told := false
	for result.Outcome == diff.Pending {
		waited := time.Since(start)
		if waited > d.timeout {
			return result, fmt.Errorf("no worker has finished the preview within %s; is one running?", d.timeout)
		}
		if waited > quietFor && !told {
			fmt.Fprintln(progress, "waiting for a worker to finish the preview")
			told = true
		}
		if !timing.Sleep(ctx, min(20*time.Millisecond+waited/8, time.Second)) {
			return result, context.Cause(ctx)
		}
		if err := d.call(ctx, http.MethodGet, path, nil, &result); err != nil {
			return result, err
		}
	}
	return result, nil
}
