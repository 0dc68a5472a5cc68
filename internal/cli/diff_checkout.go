package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/diff"
)

// packCheckout packs dir as a repository's root, less the files that git ignores.
func packCheckout(ctx context.Context, dir string, scope bundle.Scope, notes io.Writer) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; PATH is a checkout's folder, and a branch needs --ref", err)
	}
	defer root.Close()
	ignored := map[string]bool{}
	if _, err := root.Lstat(".git"); err != nil {
		fmt.Fprintf(notes, "note: %s is not the top of a git checkout; all of it is taken for the whole repository\n", plain(dir))
	} else if ignored, err = ignoredByGit(ctx, dir); err != nil {
		return nil, err
	}
	return diff.Pack(root.FS(), scope, ignored)
}

// ignoredByGit asks git itself, which alone knows all sources of rules, and which files are tracked despite them.
func ignoredByGit(ctx context.Context, dir string) (map[string]bool, error) {
	var problem bytes.Buffer
	git := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	git.Dir, git.Stderr = dir, &problem
	out, err := git.Output()
	if err != nil {
		return nil, fmt.Errorf("ask git which files it ignores in %s: %w %s", dir, err, plain(problem.String()))
	}
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(string(out), "\x00") {
		ignored[strings.TrimSuffix(name, "/")] = true
	}
	return ignored, nil
}
