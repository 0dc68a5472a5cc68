// Package cli holds the commands of the pushboat program.
package cli

import "github.com/spf13/cobra"

// Root returns the pushboat command.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:  "pushboat",
		Long: "Pushboat deploys git repositories to Kubernetes clusters.\nEvery flag also reads PUSHBOAT_<FLAG_NAME> from the environment.",
	}
	root.AddCommand(serveCommand(), statusCommand(), approveCommand(), orphansCommand(), removeCommand(), renderCommand(), lintCommand(), importCommand())
	return root
}
