package cli

import (
	"context"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/webhook"
)

func deliveriesCommand() *cobra.Command {
	var r report
	var limit int
	var results []string
	cmd := &cobra.Command{
		Use:     "deliveries [GITREPO]",
		Short:   "List recent webhooks, and why each matched or did not",
		Example: "  pushboat deliveries\n  pushboat deliveries shop --limit 5\n  pushboat deliveries shop --result refused",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"limit": {strconv.Itoa(limit)}, "result": results}
			if len(args) == 1 {
				query.Set("repo", r.api.repoName(args[0]).String())
			} else if r.api.namespace != "" {
				query.Set("namespace", r.api.namespace)
			}
			return show(cmd, &r, func(ctx context.Context) (status.Page[webhook.Delivery], error) {
				return read[status.Page[webhook.Delivery]](ctx, &r.api, "/deliveries?"+query.Encode())
			}, printDeliveries)
		},
	}
	r.flags(cmd)
	r.watchFlag(cmd)
	cmd.Flags().IntVar(&limit, "limit", 20, "how many of the newest to list")
	cmd.Flags().StringSliceVar(&results, "result", nil, "list only those with these results: "+strings.Join(webhook.Results(), ", "))
	return cmd
}

func printDeliveries(out io.Writer, page status.Page[webhook.Delivery]) error {
	rows := [][]string{{"RECEIVED", "PROVIDER", "RESULT", "REF", "COMMIT", "GITREPOS", "REASON"}}
	for _, d := range page.Items {
		commit := ""
		if len(d.Pushes) > 0 {
			commit = model.Short(d.Pushes[0].Commit)
		}
		repos := model.JoinFirst(d.Repos, 2, ", ")
		if len(d.Claims) > 0 {
			repos = model.JoinFirst(d.Claims, 2, ", ") + " (unverified)"
		}
		rows = append(rows, []string{ago(d.Time), d.Provider, d.Result, model.JoinFirst(d.Refs, 2, ", "), commit, repos, d.Reason})
	}
	return printTable(out, rows)
}
