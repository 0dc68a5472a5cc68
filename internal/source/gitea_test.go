package source

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestPrivateRepositoryOnGitea(t *testing.T) {
	gitea := testenv.Gitea(t)
	repo := gitea.PrivateRepo(t, "team/shop")
	g, r := newGit(t, GitOptions{}), Remote{URL: repo.URL, Username: gitea.Username, Password: gitea.Password}
	_, _, err := tryTip(t, g, r)
	wantError(t, err, "is empty")

	files := noisyFiles(20, 3000)
	for range 3 {
		files["app1/data"] += "more"
		wantTip(t, g, r, repo.Commit(files), files)
	}
	if commits, err := g.History(t.Context(), r, HistoryRequest{Commit: repo.Head(), Depth: 16}); len(commits) != 3 {
		t.Errorf("the history is %v (%v)", commits, err)
	}
	unknown := Tip{Ref: "refs/heads/main", Commit: strings.Repeat("a", 40)}
	check(t, g.Read(t.Context(), r, unknown, func(c Checkout) error {
		if c.Commit != repo.Head() {
			t.Errorf("an unknown commit gave %s, want the branch's tip", c.Commit)
		}
		return nil
	}))

	r.Password = "wrong"
	_, _, err = tryTip(t, g, r)
	wantError(t, err, "refused the credentials")
}
