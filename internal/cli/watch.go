package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/timing"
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
	var readErr error // why value is out of date
	shown := ""       // the hash of what was last printed
	for {
		current := model.Hash(value, fmt.Sprint(readErr))
		height, terminal := terminalSize(out)
		var err error
		switch {
		case terminal && !format.json():
			f := &frame{screen: out}
			if readErr != nil {
				fmt.Fprintf(f, "%s %s\n\n", coloursFor(out).with("31", "Out of date:"), plain(readErr.Error()))
			}
			err = print(f, value)
			f.draw(height)
		case current == shown:
		case readErr != nil:
			fmt.Fprintln(cmd.ErrOrStderr(), "retrying:", plain(readErr.Error()))
		case format.json():
			err = encodeJSON(out, value, "")
		default:
			if shown != "" {
				fmt.Fprintln(out)
			}
			err = print(out, value)
		}
		if err != nil {
			return err
		}
		shown = current
		if !timing.Sleep(ctx, watchEvery) {
			return nil
		}
		var next T
		next, readErr = read(ctx)
		switch {
		case readErr == nil:
			value = next
		case ctx.Err() != nil:
			return nil
		case !isOutage(readErr):
			return readErr
		}
	}
}
