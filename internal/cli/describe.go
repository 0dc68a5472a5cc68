package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

func describeCommand() *cobra.Command {
	var r report
	var slot model.Slot
	cmd := &cobra.Command{
		Use:   "describe GITREPO",
		Short: "Show one deployment: its objects, why they are not ready, and their drift",
		Long: `Describe has a worker read one bundle's objects in one cluster. It shows their
health, their pods' reasons and warning events, and how they differ from git.
--bundle and --cluster may be left out where only one deployment fits.`,
		Example: "  pushboat describe shop --bundle shop-apps-web --cluster eu-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := findDeployment(cmd.Context(), &r.api, model.Deployment{Repo: r.api.repoName(args[0]), Slot: slot})
			if err != nil {
				return err
			}
			return show(cmd, &r, func(ctx context.Context) (status.DeploymentDetail, error) {
				return read[status.DeploymentDetail](ctx, &r.api, deploymentPath(id))
			}, printDeployment)
		},
	}
	r.flags(cmd)
	r.watchFlag(cmd)
	slotFlags(cmd, &slot)
	return cmd
}

func slotFlags(cmd *cobra.Command, slot *model.Slot) {
	cmd.Flags().StringVar(&slot.Bundle, "bundle", "", "the deployment's bundle")
	cmd.Flags().StringVar(&slot.Cluster, "cluster", "", "the deployment's Cluster")
}

func deploymentPath(id model.Deployment) string {
	return repoPath(id.Repo) + "/deployments/" + url.PathEscape(id.Cluster) + "/" + url.PathEscape(id.Bundle)
}

// findDeployment fills in the bundle or the cluster, if only one deployment fits the rest.
func findDeployment(ctx context.Context, api *client, id model.Deployment) (_ model.Deployment, err error) {
	if id.Cluster, err = clusterOf(id.Repo, id.Cluster); err != nil || (id.Bundle != "" && id.Cluster != "") {
		return id, err
	}
	fitting, err := list[status.Deployment](ctx, api, repoPath(id.Repo)+"/deployments?"+url.Values{"bundle": {id.Bundle}, "cluster": {id.Cluster}}.Encode())
	switch {
	case err != nil:
		return id, err
	case len(fitting.Items) == 0:
		return id, fmt.Errorf("no deployment of GitRepo %s fits; `pushboat status %[1]s` lists them", plain(id.Repo.String()))
	case len(fitting.Items) == 1:
		id.Slot = model.Slot{Cluster: fitting.Items[0].Cluster, Bundle: fitting.Items[0].Bundle}
		return id, nil
	}
	var choices []string
	for _, d := range fitting.Items {
		choices = append(choices, plain(fmt.Sprintf("--bundle %s --cluster %s (%s)", d.Bundle, d.Cluster, d.State)))
	}
	return id, errors.New("several deployments fit, so choose one:\n  " + model.JoinFirst(choices, 10, "\n  "))
}

// clusterOf reads "name" or "namespace/name" as the name of a Cluster that a GitRepo may use.
func clusterOf(repo model.Name, arg string) (string, error) {
	name, qualified := model.ParseName(arg)
	switch {
	case !qualified:
		return arg, nil
	case name.Namespace != repo.Namespace:
		return "", fmt.Errorf("GitRepo %s deploys only to the Clusters of its own namespace, and not to %s", plain(repo.String()), plain(arg))
	}
	return name.Name, nil
}

func printDeployment(out io.Writer, d status.DeploymentDetail) error {
	err := printTable(out, [][]string{
		{"BUNDLE", "CLUSTER", "STATE", "COMMIT", "APPLIED", "FAILURES", "MESSAGE"},
		{d.Bundle, d.Cluster, string(d.State), model.Short(d.Commit), ago(d.AppliedAt), strconv.Itoa(d.Failures), d.Message},
	})
	printLabelled(out, "warning:", d.Warnings)
	if r := d.Release; r != nil {
		fmt.Fprintln(out, "\n"+plain(fmt.Sprintf("Chart %s %s, as revision %d (%s) of the Helm release %s/%s", r.Chart, r.Version, r.Revision, r.Status, r.Namespace, r.Name)))
	}
	if h := d.Hook; h != nil {
		fmt.Fprintln(out, plain(fmt.Sprintf("The %s hook %s %s is running, and started %s", h.Event, h.Kind, h.Name, ago(h.Since))))
	}
	fmt.Fprintln(out)
	if d.ObjectsError != "" {
		fmt.Fprintln(out, "The objects cannot be shown:", plain(d.ObjectsError))
		return err
	}
	rows := [][]string{{"KIND", "NAMESPACE", "NAME", "STATE", "MESSAGE"}}
	for _, o := range d.Objects {
		rows = append(rows, []string{o.Kind, o.Namespace, o.Name, string(o.State), o.Message})
	}
	err = errors.Join(err, printTable(out, rows))
	printMore(out, d.MoreObjects)
	printLabelled(out, "note:", d.Notes)
	for _, o := range d.Objects {
		if o.HasDetails() {
			fmt.Fprintf(out, "\n%s\n", coloursFor(out).bold(plain(o.Title())))
			printDiagnosis(out, o.Diagnosis)
			printDrift(out, o.Diff)
		}
	}
	return err
}

func printDiagnosis(out io.Writer, d model.Diagnosis) {
	line := func(format string, args ...any) { fmt.Fprintln(out, " ", plain(fmt.Sprintf(format, args...))) }
	if d.Problem.Reason != "" && len(d.Pods) == 0 {
		line("%s", d.Problem)
	}
	for _, p := range d.Pods {
		name := p.Pod
		if p.Outdated {
			name += " (of an earlier revision)"
		}
		if p.Restarts > 0 {
			name += ", after " + model.Plural(int(p.Restarts), "restart")
		}
		line("pod %s: %s", name, model.Problem{Reason: p.Reason, Summary: p.Message})
	}
	if d.MorePods > 0 {
		line("and %s", model.Plural(d.MorePods, "more pod"))
	}
	for _, e := range d.Events {
		line("event of %s %s, %s, last %s: %s", e.Kind, e.Name, model.Plural(int(e.Count), "time"), ago(e.LastSeen), model.Problem{Reason: e.Reason, Summary: e.Message})
	}
	printLabelled(out, "  note:", d.Notes)
}

func printDrift(out io.Writer, diff string) {
	if diff == "" {
		return
	}
	fmt.Fprintln(out, "  drift (- in the cluster, + in git):")
	codes := map[byte]string{'-': "31", '+': "32"}
	for line := range strings.Lines(diff) {
		fmt.Fprintln(out, "   ", coloursFor(out).with(codes[line[0]], plain(strings.TrimSuffix(line, "\n"))))
	}
}
