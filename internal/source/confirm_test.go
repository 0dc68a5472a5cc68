package source

import (
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestConfirmAsksTheServerAboutACachedCommit(t *testing.T) {
	for _, allowed := range []string{"nothing", "allowReachableSHA1InWant"} {
		repo := testenv.GitServer(t).Repo(t, "shop")
		repo.Git("--git-dir", repo.BareDir, "config", "uploadpack."+allowed, "true")
		g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL}
		files := map[string]string{"file": "kept"}
		kept := repo.Commit(files)
		dropped := repo.Commit(map[string]string{"file": "dropped"})
		check(t, g.Confirm(t.Context(), r, dropped))
		check(t, g.Confirm(t.Context(), r, kept))

		repo.ForcePush(kept)
		repo.Commit(map[string]string{"file": "new"})
		resolve(t, g, r)
		if !g.Cached(r, kept) || !g.Cached(r, dropped) || g.Cached(r, repo.Head()) {
			t.Fatalf("%s: the cache does not hold just what was confirmed", allowed)
		}
		check(t, g.Confirm(t.Context(), r, kept))
		wantError(t, g.Confirm(t.Context(), r, dropped), "that it was pushed")
		wantTip(t, g, Remote{URL: repo.URL, Revision: kept}, kept, files)
	}
}
