package notify

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
)

// These tests only work out addresses, and send nothing.

func TestAddressOfAStatus(t *testing.T) {
	for _, c := range []struct{ repo, provider, api, want string }{
		{"https://user:pw@github.com/team/shop.git/", "", "", "https://api.github.com/repos/team/shop/statuses/c"},
		{"git@GitHub.com:team/shop.git", "", "", "https://api.github.com/repos/team/shop/statuses/c"},
		{"ssh://git@ssh.github.com:443/team/shop", "github", "", "https://api.github.com/repos/team/shop/statuses/c"},
		{"acme@acme.ghe.com:team/shop.git", "", "", "https://api.acme.ghe.com/repos/team/shop/statuses/c"},
		{"https://git.example/team/shop", "github", "", "https://git.example/api/v3/repos/team/shop/statuses/c"},
		{"git@gitlab.com:a/b/shop.git", "", "", "https://gitlab.com/api/v4/projects/a%2Fb%2Fshop/statuses/c"},
		{"https://git.example/lab/a/shop.git", "gitlab", "https://git.example/lab/api/v4/", "https://git.example/lab/api/v4/projects/a%2Fshop/statuses/c"},
		{"git@git.example:lab/shop.git", "gitlab", "https://git.example/lab/api/v4", "https://git.example/lab/api/v4/projects/lab%2Fshop/statuses/c"},
		{"git@bitbucket.org:team/shop.git", "", "", "https://api.bitbucket.org/2.0/repositories/team/shop/commit/c/statuses/build"},
		{"https://git.example/bb/scm/KEY/shop.git", "bitbucket-datacenter", "", "https://git.example/bb/rest/api/latest/projects/KEY/repos/shop/commits/c/builds"},
		{"ssh://git@git.example:7999/~me/shop.git", "bitbucket-datacenter", "https://git.example", "https://git.example/rest/api/latest/projects/~me/repos/shop/commits/c/builds"},
		{"http://git.example:3000/git/team/a%3Fb.git", "gitea", "", "http://git.example:3000/git/api/v1/repos/team/a%3Fb/statuses/c"},

		{"https://github.com.example/team/shop", "", "", "set provider"},
		{"git@git.example:team/shop.git", "gitea", "", "set apiURL, such as https://git.example/api/v1"},
		{"https://github.com/team/shop", "gitlab", "", "github.com is github"},
		{"https://github.com/team/shop", "gogs", "", `provider "gogs" is not one of`},
		{"https://github.com/shop", "", "", "host/owner/name"},
		{"https://github.com/team/%2e%2e/shop", "", "", "has . or .."},
		{"/srv/shop", "", "", "malformed"},
		{"https://git.example/team/shop", "gitea", "https://git.example/x?", "apiURL must start with"},
	} {
		var got string
		if target, err := locate(c.repo, c.provider, c.api); err != nil {
			got = err.Error()
		} else {
			got = target.request(target, commitStatus{commit: "c"}).url
		}
		if got != c.want && (strings.HasPrefix(c.want, "http") || !strings.Contains(got, c.want)) {
			t.Errorf("%s: got %s, want %s", c.repo, got, c.want)
		}
	}
}

func TestTokenGoesOnlyWhereItMay(t *testing.T) {
	const own, other = "https://git.example/api/v1", "https://other.example/api/v1"
	repos := v1alpha1.SourceRules{AllowedRepoPatterns: []string{`https://git\.example/.*`}}
	foreign := secret("foreign", fields{"token": token})
	foreign.Namespace = "other"
	for name, c := range map[string]struct {
		rules             v1alpha1.SourceRules
		secret, api, want string
	}{
		"no policy":               {secret: "plain", api: other, want: other},
		"the repository's server": {rules: repos, secret: "plain", want: own},
		"the same, spelt out":     {rules: repos, secret: "plain", api: own, want: own},
		"another server":          {rules: repos, secret: "plain", api: other, want: "apiURL must be a key of the Secret"},
		"the Secret's server":     {rules: repos, secret: "bound", want: other},
		"not the Secret's server": {secret: "bound", api: own, want: "apiURL differs"},
		"a refused repository":    {rules: v1alpha1.SourceRules{AllowedRepoPatterns: []string{"x"}}, secret: "plain", want: "is refused"},
		"a listed Secret":         {rules: v1alpha1.SourceRules{AllowedClientSecretNames: []string{"plain"}}, secret: "plain", want: own},
		"an unlisted Secret":      {rules: v1alpha1.SourceRules{AllowedClientSecretNames: []string{"git"}}, secret: "plain", want: "refused by the policy"},
		"a kubeconfig":            {secret: "kubeconfig", want: "holds a cluster's credentials"},
		"another namespace":       {secret: "foreign", want: "default/foreign does not exist"},
		"no token":                {secret: "empty", want: `has no key "token"`},
	} {
		snapshot := config.NewSnapshot(config.Objects{
			Repos: []*v1alpha1.GitRepo{{ObjectMeta: meta("shop"), Spec: v1alpha1.GitRepoSpec{
				Repo:          "https://git.example/team/shop",
				Notifications: &v1alpha1.Notifications{CommitStatus: &v1alpha1.CommitStatus{SecretName: c.secret, Provider: "gitea", APIURL: c.api}},
			}}},
			Policies: []*v1alpha1.Policy{{ObjectMeta: meta("limits"), GitRepo: c.rules}},
			Clusters: []*config.Cluster{{Cluster: &v1alpha1.Cluster{ObjectMeta: meta("eu"), Spec: v1alpha1.ClusterSpec{KubeConfigSecret: "kubeconfig"}}}},
			Secrets: []*corev1.Secret{
				secret("plain", fields{"token": token}), secret("bound", fields{"token": token, "apiURL": other}),
				secret("kubeconfig", fields{"token": token}), secret("empty", nil), foreign,
			},
		}, time.Now(), nil)
		target, err := targetOf(snapshot, snapshot.Repo(snapshot.RepoNames()[0]))
		got := target.api
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
