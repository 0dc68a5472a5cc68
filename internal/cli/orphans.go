package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/status"
)

func orphansCommand() *cobra.Command {
	var api client
	var out output
	cmd := &cobra.Command{
		Use:   "orphans",
		Short: "List deployments whose GitRepo or Cluster is no longer configured",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			page, err := list[status.Removal](cmd.Context(), &api, "/orphans")
			if err != nil {
				return err
			}
			page.Items = slices.DeleteFunc(page.Items, func(r status.Removal) bool { return api.outside(r.Namespace) })
			if out.json() {
				return printJSON(cmd.OutOrStdout(), page)
			}
			rows := [][]string{{"NAMESPACE", "GITREPO", "BUNDLE", "CLUSTER", "REASON"}}
			for _, r := range page.Items {
				rows = append(rows, []string{r.Namespace, r.Name, r.Bundle, r.Cluster, r.Reason})
			}
			return printTable(cmd.OutOrStdout(), rows)
		},
	}
	api.flags(cmd)
	out.flag(cmd)
	return cmd
}
