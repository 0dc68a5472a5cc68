package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
)

const watchEvery = time.Second

// report is a command that reads something from the API and prints it, once or as it changes.
type report struct {
	api    client
	output output
	watch  bool
}

func (r *report) flags(cmd *cobra.Command) {
	r.api.flags(cmd)
	r.output.flag(cmd)
}

func (r *report) watchFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&r.watch, "watch", "w", false, "keep showing changes until interrupted; JSON is then one document a line")
}

func show[T any](cmd *cobra.Command, r *report, read func(context.Context) (T, error), print func(io.Writer, T) error) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	value, err := read(ctx)
	switch {
	case err != nil:
		return err
	case r.watch:
		return watch(cmd, r.output, value, read, print)
	case r.output.json():
		return printJSON(out, value)
	}
	return print(out, value)
}

// watch redraws a terminal, and adds to any other output when something has changed. It outlasts a restart of the API.
func watch[T any](cmd *cobra.Command, format output, value T, read func(context.Context) (T, error), print func(io.Writer, T) error) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	var trouble error
	for last := ""; ; {
		now := model.Hash(value, fmt.Sprint(trouble))
		var err error
		switch height, terminal := terminalSize(out); {
		case terminal && !format.json():
			f := &frame{screen: out}
			if trouble != nil {
				fmt.Fprintf(f, "%s %s\n\n", inkFor(out).with("31", "Out of date:"), plain(trouble.Error()))
			}
			err = print(f, value)
			f.draw(height)
		case now == last:
		case trouble != nil:
			fmt.Fprintln(cmd.ErrOrStderr(), "retrying:", plain(trouble.Error()))
		case format.json():
			err = encodeJSON(out, value, "")
		default:
			if last != "" {
				fmt.Fprintln(out)
			}
			err = print(out, value)
		}
		if last = now; err != nil || !pause(ctx, watchEvery) {
			return err
		}
		var next T
		if next, trouble = read(ctx); trouble == nil {
			value = next
		} else if ctx.Err() != nil {
			return nil
		} else if !passing(trouble) {
			return trouble
		}
	}
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
