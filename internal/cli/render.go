package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

func renderCommand() *cobra.Command {
	var (
		spec   bundle.Spec
		labels []string
	)
	cmd := &cobra.Command{
		Use:   "render [PATH]",
		Short: "Print the objects that a repository would deploy",
		Long: `Render treats PATH, by default the current folder, as a repository's root, and
prints the objects of every bundle in it as YAML, in the namespaces they would get.
It needs no server or cluster. If any bundle fails, it prints only the errors.`,
		Args:         cobra.MaximumNArgs(1),
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, label := range labels {
				if key, _, ok := strings.Cut(label, "="); !ok || key == "" {
					return fmt.Errorf("--cluster-label %q is not of the form key=value", label)
				}
			}
			dir := "."
			if len(args) > 0 {
				dir = args[0]
			}
			text, err := renderRepository(cmd.Context(), dir, spec, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.RepoName, "repo-name", "", "the GitRepo's name, which starts bundle names (default: PATH's folder name)")
	flags.StringArrayVar(&spec.Paths, "path", nil, "a folder or glob to search for bundles, as in a GitRepo's paths; repeatable")
	// Every fleet.yaml key that depends on the cluster is refused as
	// unsupported, so all clusters get the same output.
	flags.String("cluster-name", "local", "the name of the cluster to render for")
	flags.StringArrayVar(&labels, "cluster-label", nil, "a label of that cluster, as key=value; repeatable")
	return cmd
}

// renderRepository returns the YAML of every bundle, or all of their errors.
func renderRepository(ctx context.Context, dir string, spec bundle.Spec, stderr io.Writer) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	spec.RepoName = cmp.Or(spec.RepoName, filepath.Base(dir))

	var (
		text     bytes.Buffer
		failures []error
		reported []bundle.Problem
	)
	scan := bundle.Discover(root.FS(), spec)
	for _, b := range scan.Bundles {
		fail := func(err error) { failures = append(failures, fmt.Errorf("bundle %s: %w", b.Name, err)) }
		for _, p := range b.Errors {
			fail(p)
		}
		reported = append(reported, b.Errors...)
		var warnings []bundle.Problem
		if len(b.Errors) == 0 {
			if warnings, err = renderBundle(ctx, b, &text); err != nil {
				fail(err)
			}
		}
		for _, w := range slices.Concat(b.Warnings, warnings) {
			_, _ = fmt.Fprintf(stderr, "warning: bundle %s: %v\n", b.Name, w)
		}
	}
	for _, p := range scan.Errors {
		if !slices.ContainsFunc(reported, func(r bundle.Problem) bool { return r.File == p.File && r.Line == p.Line }) {
			failures = append(failures, p)
		}
	}
	return text.Bytes(), errors.Join(failures...)
}

func renderBundle(ctx context.Context, b bundle.Bundle, text *bytes.Buffer) ([]bundle.Problem, error) {
	options := b.Config.Options
	namespace := cmp.Or(options.Namespace, options.DefaultNamespace, "default")
	out, err := render.Render(ctx, render.Input{Name: b.Name, Dir: b.Dir, Files: b.Files, Options: options, Namespace: namespace}, nil)
	if err != nil {
		return nil, err
	}
	if err := render.Place(out, options, namespace, nil); err != nil {
		return out.Warnings, err
	}
	for _, o := range slices.Concat(out.CRDs, out.Objects, out.Hooks) {
		data, err := yaml.Marshal(o.Object)
		if err != nil {
			return out.Warnings, o.Problemf("%v", err)
		}
		// Quoting keeps a file name with a line break inside the comment.
		fmt.Fprintf(text, "---\n# Bundle %s, from %q\n%s", b.Name, o.Source(), data)
	}
	return out.Warnings, nil
}
