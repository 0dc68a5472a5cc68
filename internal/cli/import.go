package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pushboat/pushboat/internal/fleetimport"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Write a configuration folder from another tool's objects",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(importFleetCommand())
	return cmd
}

type importFlags struct {
	output, kubeconfig, context, fleetNamespace, defaultNamespace string
}

func importFleetCommand() *cobra.Command {
	var f importFlags
	typed := typedFlags{}
	cmd := &cobra.Command{
		Use:   "fleet [FILE|FOLDER]... --output DIR",
		Short: "Write the configuration that matches a Fleet installation",
		Long: `Import reads Fleet's GitRepos, Clusters, ClusterGroups, Policies and GitRepoRestrictions,
and the Secrets that they name, from exported manifests or, given none, from the
management cluster. It writes a folder for --config, and lists what needs a person.
It changes nothing in any cluster.`,
		Args:         typed.note(cobra.ArbitraryArgs),
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, paths []string) error {
			// A format in PUSHBOAT_OUTPUT is meant for the other commands.
			if f.output == "" || (!typed["output"] && isFormat(f.output)) {
				return errors.New("--output is required: it names the folder to create")
			}
			if err := fleetimport.CheckOutput(f.output); err != nil {
				return err
			}
			source, err := f.source(paths)
			if err != nil {
				return err
			}
			result, err := fleetimport.Convert(cmd.Context(), source, f.fleetNamespace)
			if err != nil {
				return err
			}
			if err := result.Write(f.output); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. %s\n%s\n", f.output, result.Report(),
				"Do not uninstall Fleet yet: that deletes the workloads. See docs/migrating-from-fleet.md.")
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "the folder to write, which must be new or empty")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the management cluster's kubeconfig (default: as for kubectl)")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's context (default: the current one)")
	flags.StringVar(&f.fleetNamespace, "fleet-namespace", fleetimport.DefaultFleetNamespace, "the namespace of Fleet's controllers")
	flags.StringVar(&f.defaultNamespace, "default-namespace", "default", "the namespace of manifests that name none")
	return cmd
}

func (f importFlags) source(paths []string) (fleetimport.Source, error) {
	if len(paths) > 0 {
		if f.kubeconfig != "" || f.context != "" {
			return nil, errors.New("give either manifests, or --kubeconfig and --context")
		}
		return fleetimport.Manifests(paths, f.defaultNamespace)
	}
	rules := kubeconfigRules(f.kubeconfig)
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig: give --kubeconfig, or name exported manifests")
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return fleetimport.Live(cfg)
}
