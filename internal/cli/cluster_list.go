package cli

import (
	"context"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pushboat/pushboat/internal/status"
)

func clusterListCommand() *cobra.Command {
	var r report
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show each Cluster, and when it last answered",
		Example: "  pushboat cluster list\n  pushboat cluster list --namespace prod --output json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(cmd, &r, func(ctx context.Context) (status.Page[status.Cluster], error) {
				return list[status.Cluster](ctx, &r.api, "/clusters"+r.api.namespaceQuery())
			}, func(out io.Writer, page status.Page[status.Cluster]) error {
				rows := [][]string{{"NAMESPACE", "NAME", "STATE", "DEPLOYMENTS", "CONTACT", "LABELS", "MESSAGE"}}
				for _, c := range page.Items {
					rows = append(rows, []string{
						c.Namespace, c.Name, string(c.State), strconv.Itoa(c.Deployments), ago(c.LastContact), shorten(labels.Set(c.Labels).String(), 50), c.Message,
					})
				}
				return printTable(out, rows)
			})
		},
	}
	r.flags(cmd)
	r.watchFlag(cmd)
	return cmd
}
