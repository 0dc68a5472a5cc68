package cli

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

func statusCommand() *cobra.Command {
	var (
		api    client
		output string
	)
	cmd := &cobra.Command{
		Use:     "status [GITREPO]",
		Short:   "Show every GitRepo, or the deployments of one",
		Example: "  pushboat status\n  pushboat status default/shop",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if output != "table" && output != "json" {
				return fmt.Errorf("--output %q is not table or json", output)
			}
			if len(args) == 1 {
				return showRepo(cmd, &api, api.repoName(args[0]), output == "json")
			}
			page, err := list[status.Repo](cmd.Context(), &api, "/repos")
			if err != nil {
				return err
			}
			page.Items = slices.DeleteFunc(page.Items, func(r status.Repo) bool { return api.namespace != "" && r.Namespace != api.namespace })
			if output == "json" {
				return printJSON(cmd.OutOrStdout(), page)
			}
			return printRepos(cmd.OutOrStdout(), page.Items, page.Warnings)
		},
	}
	api.flags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	return cmd
}

func printRepos(out io.Writer, repos []status.Repo, warnings []string) error {
	rows := [][]string{{"NAMESPACE", "NAME", "STATE", "COMMIT", "READY", "FAILURES", "CHECKED", "MESSAGE"}}
	for _, r := range repos {
		rows = append(rows, []string{
			r.Namespace, r.Name, string(r.State), model.Short(r.Commit), fmt.Sprintf("%d/%d", r.Deployments.Ready, r.Deployments.Desired),
			strconv.Itoa(r.Failures), ago(r.LastChecked), r.Message,
		})
		for _, w := range r.Warnings {
			warnings = append(warnings, r.Namespace+"/"+r.Name+": "+w)
		}
	}
	err := printTable(out, rows)
	for _, w := range warnings {
		fmt.Fprintln(out, "warning:", plain(w))
	}
	return err
}

func showRepo(cmd *cobra.Command, api *client, name model.Name, asJSON bool) error {
	var repo status.Repo
	if err := api.call(cmd.Context(), http.MethodGet, repoPath(name), nil, &repo); err != nil {
		return err
	}
	deployments, err := list[status.Deployment](cmd.Context(), api, repoPath(name)+"/deployments")
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if asJSON {
		return printJSON(out, struct {
			status.Repo
			Items []status.Deployment `json:"items"`
		}{repo, deployments.Items})
	}
	if err := printRepos(out, []status.Repo{repo}, nil); err != nil {
		return err
	}
	for _, note := range repo.Kept {
		fmt.Fprintln(out, "note:", plain(note))
	}
	rows := [][]string{{"BUNDLE", "CLUSTER", "STATE", "COMMIT", "FAILURES", "MESSAGE"}}
	for _, d := range deployments.Items {
		rows = append(rows, []string{d.Bundle, d.Cluster, string(d.State), model.Short(d.Commit), strconv.Itoa(d.Failures), d.Message})
	}
	fmt.Fprintln(out)
	return printTable(out, rows)
}
