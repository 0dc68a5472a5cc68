// Package cli holds the commands of the pushboat program.
package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/pushboat/pushboat/internal/app"
)

// Root returns the pushboat command.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:  "pushboat",
		Long: "Pushboat deploys git repositories to Kubernetes clusters.\nEvery flag also reads PUSHBOAT_<FLAG_NAME> from the environment.",
	}
	root.AddCommand(serveCommand(), clusterCommand(), importCommand(), versionCommand())
	root.AddCommand(statusCommand(), orphansCommand())
	root.AddCommand(approveCommand(), removeCommand())
	root.AddCommand(controlCommands()...)
	root.AddCommand(renderCommand(), lintCommand(), diffCommand())
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "pushboat %s %s/%s\n", app.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
