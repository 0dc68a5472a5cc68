package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

func historyCommand() *cobra.Command {
	var r report
	var limit int
	cmd := &cobra.Command{
		Use:     "history GITREPO",
		Short:   "List a GitRepo's commits, and what people have asked for",
		Example: "  pushboat history shop\n  pushboat history prod/shop --limit 100 --output json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return show(cmd, &r, func(ctx context.Context) (status.History, error) {
				h, err := read[status.History](ctx, &r.api, repoPath(r.api.repoName(args[0]))+"/history?limit="+strconv.Itoa(limit))
				h.Actions = h.Actions[:min(len(h.Actions), max(limit, 0))]
				return h, err
			}, printHistory)
		},
	}
	r.flags(cmd)
	cmd.Flags().IntVar(&limit, "limit", 20, "how many of the newest to list")
	return cmd
}

func printHistory(out io.Writer, h status.History) error {
	rows := [][]string{{"COMMIT", "SEEN", "OUTCOME", "TOOK", "SUBJECT", "MESSAGE"}}
	for _, t := range h.Items {
		var subject, took, message string
		for _, e := range t.Events {
			switch {
			case e.Step.IsWait(), e.Step.IsPartial(): // t.Message has those that still matter
			case e.Step == model.Fetched:
				subject = e.Message
			case e.Step == model.BecameReady && took == "":
				took, message = span(e.Time.Sub(t.Seen)), ""
			case e.Step == model.Superseded && message != "":
				message = e.Message + ", after: " + message
			default:
				message = e.Message
			}
		}
		if took != "" && message == "" && slices.ContainsFunc(t.Events, func(e model.Event) bool { return e.Step == model.Unchanged }) {
			message = "changed nothing"
		}
		rows = append(rows, []string{model.Short(t.Commit), ago(t.Seen), string(t.Outcome), took, shorten(cmp.Or(t.Subject, subject), 50), cmp.Or(t.Message, message)})
	}
	if err := printTable(out, rows); err != nil || len(h.Actions) == 0 {
		return err
	}
	rows = [][]string{{"ACTION", "WHEN", "BY", "COMMIT", "CLUSTER", "MESSAGE"}}
	for _, e := range h.Actions {
		rows = append(rows, []string{string(e.Step), ago(e.Time), e.By, model.Short(e.Commit), e.Cluster, e.Message})
	}
	fmt.Fprintln(out)
	return printTable(out, rows)
}
