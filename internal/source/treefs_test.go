package source

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pushboat/pushboat/internal/testenv"
)

func withFS(t *testing.T, repo *testenv.Repo, use func(fs.FS)) {
	t.Helper()
	g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL}
	check(t, g.Read(t.Context(), r, resolve(t, g, r), func(c Checkout) error { use(c.FS); return nil }))
}

func link(t *testing.T, repo *testenv.Repo, links map[string]string) {
	t.Helper()
	for name, target := range links {
		check(t, os.Symlink(target, filepath.Join(repo.Dir, name)))
	}
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	wantError(t, err, text)
	if errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%q passes for a missing file", err)
	}
}

func TestTreeBehavesAsAFileSystem(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	repo.Write(map[string]string{"a/b/c": "deep", "a.yaml": "1", "a-b": "", "größe": strings.Repeat("text\n", 2000)})
	link(t, repo, map[string]string{"a/up": "../a.yaml", "dir": "a/b/"})
	repo.Commit(nil)
	var kept fs.FS
	withFS(t, repo, func(fsys fs.FS) {
		kept = fsys
		check(t, fstest.TestFS(fsys, "a/b/c", "a.yaml", "a-b", "größe", "a/up"))
		if data, err := fs.ReadFile(fsys, "dir/c"); string(data) != "deep" {
			t.Errorf("through a link: %q, %v", data, err)
		}
		if info, err := fs.Lstat(fsys, "dir"); err != nil || info.Mode().Type() != fs.ModeSymlink {
			t.Errorf("Lstat: %v, %v", info, err)
		}
		if info, err := fs.Stat(fsys, "größe"); err != nil || info.Size() != 10_000 {
			t.Errorf("Stat: %v, %v", info, err)
		}
		if _, err := fs.Stat(fsys, "a/none"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gives %v", err)
		}
	})
	if _, err := fs.Stat(kept, "a"); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after use: %v", err)
	}
}

func TestSymlinksNeverLeaveTheTree(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	repo.Write(map[string]string{"a/file": "1"})
	link(t, repo, map[string]string{"absolute": filepath.Join(repo.Dir, "a/file"), "up": "../x", "a/root": "..", "chain": "a/root/..", "loop": "loop"})
	repo.Commit(nil)
	withFS(t, repo, func(fsys fs.FS) {
		for name, want := range map[string]string{"absolute": "outside", "up": "outside", "chain/x": "outside", "loop": "too many", "../x": "invalid"} {
			_, err := fs.ReadFile(fsys, name)
			wantRefusal(t, err, want)
		}
		if target, err := fs.ReadLink(fsys, "up"); target != "../x" {
			t.Errorf("ReadLink: %q, %v", target, err)
		}
	})
}

func TestSubmoduleIsNeverAnEmptyFolder(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",charts/shared")
	repo.Git("commit", "--message", "Add a submodule")
	repo.Push()
	withFS(t, repo, func(fsys fs.FS) {
		if entries, err := fs.ReadDir(fsys, "charts"); len(entries) != 1 || !entries[0].IsDir() {
			t.Errorf("its parent lists %v, %v", entries, err)
		}
		_, err := fs.ReadDir(fsys, "charts/shared")
		wantRefusal(t, err, `submodule "charts/shared": .gitmodules gives no URL`)
		_, err = fs.Stat(fsys, "charts/shared/fleet.yaml")
		wantRefusal(t, err, "submodule")
	})
}

func TestFolderWithAnImpossibleNameIsRefused(t *testing.T) {
	repo := testenv.GitServer(t).Repo(t, "shop")
	repo.Commit(map[string]string{"file": "1"})
	blob, err := hex.DecodeString(repo.Git("rev-parse", "HEAD:file"))
	check(t, err)
	for _, name := range []string{"..", ".", ".git", ".GIT", "a/b", "../x", "file"} {
		repo.Write(map[string]string{"raw": "100644 " + name + "\x00" + string(blob) + "100644 file\x00" + string(blob)})
		tree := repo.Git("hash-object", "-w", "--literally", "-t", "tree", "raw")
		repo.Git("push", "--force", "origin", repo.Git("commit-tree", "-m", "Odd", tree)+":refs/heads/main")
		withFS(t, repo, func(fsys fs.FS) {
			_, err := fs.ReadDir(fsys, ".")
			wantRefusal(t, err, `named "`+name+`"`)
		})
	}
}
