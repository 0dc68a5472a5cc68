package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/server"
)

const inAFolder = `

With a configuration folder nothing is written: the command prints the edit to
make, and exits with status 1.`

func controlCommands() []*cobra.Command {
	return []*cobra.Command{
		syncCommand(), repairCommand(),
		controlCommand(model.Pause, "Hold back the changes of a GitRepo, or on a Cluster",
			"Pause sets spec.paused, which holds back installs, upgrades, drift repair and removals.\nOnly `pushboat remove` and deleting the GitRepo pass it."+inAFolder),
		controlCommand(model.Resume, "Undo a pause and a rollback",
			"Resume removes spec.paused and spec.pin, so that the newest commit is deployed."+inAFolder),
		rollbackCommand(),
	}
}

// control is a command that asks for an action.
type control struct {
	api    client
	action model.Control
	output output
}

func (c *control) flags(cmd *cobra.Command) {
	c.api.flags(cmd)
	c.output.flag(cmd)
}

func controlCommand(action model.Control, short, long string) *cobra.Command {
	c := control{action: action}
	var cluster string
	cmd := &cobra.Command{
		Use: string(action) + " (GITREPO | --cluster CLUSTER)", Short: short, Long: long,
		Example: fmt.Sprintf("  pushboat %s shop\n  pushboat %[1]s --cluster prod/eu-1", action),
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "namespace", "cluster"); err != nil {
				return err
			}
			switch {
			case (len(args) == 1) == (cluster != ""):
				return errors.New("give either a GitRepo or --cluster CLUSTER")
			case cluster != "":
				return c.run(cmd, clusterPath(c.api.repoName(cluster)), nil)
			default:
				return c.run(cmd, repoPath(c.api.repoName(args[0])), nil)
			}
		},
	}
	c.flags(cmd)
	cmd.Flags().StringVar(&cluster, "cluster", "", "act on this Cluster, for all GitRepos")
	return cmd
}

func syncCommand() *cobra.Command {
	c := control{action: model.Sync}
	var scope server.SyncScope
	cmd := &cobra.Command{
		Use:   "sync (GITREPO | --cluster CLUSTER)",
		Short: "Look at git now, and retry now",
		Long: `Sync queues a look at a GitRepo's ref, a check of its clusters, and another try
of all that fails or is not ready, a stage that was rolled back included. For a
Cluster it queues the check, and the tries there. --bundle and --cluster narrow
it. It redeploys nothing that is unchanged, and leaves drift to ` + "`pushboat repair`.",
		Example: "  pushboat sync shop\n  pushboat sync shop --bundle shop-apps-web --cluster eu-1\n  pushboat sync --cluster prod/eu-1",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := refuseEmpty(cmd, "namespace", "bundle", "cluster"); err != nil {
				return err
			}
			switch {
			case len(args) == 0 && scope.Cluster == "":
				return errors.New("give either a GitRepo or --cluster CLUSTER, or both")
			case len(args) == 0:
				return c.run(cmd, clusterPath(c.api.repoName(scope.Cluster)), server.SyncScope{Bundle: scope.Bundle})
			}
			repo := c.api.repoName(args[0])
			if scope.Cluster, err = clusterOf(repo, scope.Cluster); err != nil {
				return err
			}
			return c.run(cmd, repoPath(repo), scope)
		},
	}
	c.flags(cmd)
	cmd.Flags().StringVar(&scope.Bundle, "bundle", "", "only this bundle")
	cmd.Flags().StringVar(&scope.Cluster, "cluster", "", "only this Cluster; without a GitRepo, for all GitRepos")
	return cmd
}

func repairCommand() *cobra.Command {
	c := control{action: "repair"}
	var slot model.Slot
	cmd := &cobra.Command{
		Use:   "repair GITREPO --bundle BUNDLE --cluster CLUSTER",
		Short: "Put one deployment's drifted objects back to what git has",
		Long: `Repair does once what correctDrift always does: it overwrites what was changed by
hand, and creates what was deleted. A pause refuses it. ` + "`pushboat describe`" + `
shows what would be lost.`,
		Example: "  pushboat repair shop --bundle shop-apps-web --cluster eu-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := refuseEmpty(cmd, "namespace", "bundle", "cluster"); err != nil {
				return err
			}
			if slot.Bundle == "" || slot.Cluster == "" {
				return errors.New("give --bundle and --cluster; `pushboat status GITREPO --state drifted` lists what has drifted")
			}
			repo := c.api.repoName(args[0])
			if slot.Cluster, err = clusterOf(repo, slot.Cluster); err != nil {
				return err
			}
			return c.run(cmd, deploymentPath(model.Deployment{Repo: repo, Slot: slot}), nil)
		},
	}
	c.flags(cmd)
	slotFlags(cmd, &slot)
	return cmd
}

func rollbackCommand() *cobra.Command {
	c := control{action: model.Rollback}
	var request server.RollbackRequest
	cmd := &cobra.Command{
		Use:   "rollback GITREPO",
		Short: "Return to the last commit that was ready everywhere, and stay there",
		Long: `Rollback pins a GitRepo to the last commit before the present one that was ready
everywhere, with the chart versions that it used. A second rollback goes one
further back. Pushes are held until ` + "`pushboat resume`." + inAFolder,
		Example: "  pushboat rollback shop\n  pushboat rollback shop --to 3f2a9c1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "namespace", "to"); err != nil {
				return err
			}
			return c.run(cmd, repoPath(c.api.repoName(args[0])), request)
		},
	}
	c.flags(cmd)
	cmd.Flags().StringVar(&request.To, "to", "", "this commit: all 40 digits, or the first few of one in the history")
	return cmd
}

func (c *control) run(cmd *cobra.Command, path string, body any) error {
	var reply model.ControlReply
	err := c.api.call(cmd.Context(), http.MethodPost, path+"/"+string(c.action), body, &reply)
	if reply.Result == "" {
		return cmp.Or(err, errors.New("the reply has no result; is --server right?"))
	}
	out := cmd.OutOrStdout()
	if err != nil {
		err = errors.New(plain(reply.Message))
	}
	if c.output.json() {
		return errors.Join(err, printJSON(out, reply))
	}
	if reply.Edit != nil {
		printEdit(out, reply.Edit)
	} else if err == nil {
		fmt.Fprintln(out, plain(reply.Message))
	}
	for _, warning := range reply.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", plain(warning))
	}
	return err
}

func printEdit(out io.Writer, edit *model.Edit) {
	fmt.Fprintf(out, "Edit the object that starts at %s:%d.\n", plain(edit.File), edit.Line)
	for _, key := range edit.Remove {
		fmt.Fprintf(out, "Remove spec.%s.\n", plain(key))
	}
	if edit.Add != "" {
		fmt.Fprintln(out, "Set this under spec:")
		for line := range strings.Lines(edit.Add) {
			fmt.Fprintf(out, "  %s\n", plain(strings.TrimSuffix(line, "\n")))
		}
	}
}
