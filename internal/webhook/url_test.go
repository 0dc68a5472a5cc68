package webhook

import (
	"fmt"
	"testing"
)

// Each group spells one repository.
var spellings = [][]string{
	{"https://host/o/r", "ssh://deploy@host:2222/o/r.git", "git@host:o/r", "host:o/r", "git@host:/o/r.git", "https://host/o/r/", "https://host/o/r.git/",
		"HTTPS://Host./O/R.GIT", "http://user:p@ss@host:8080//o/r?x=1#y", "git://host/o/r", " https://host/o/%72\n", "https://host/scm/o/r.git", "https://host/o/r/.git"},
	{"https://host/o/r2"}, {"https://host/o/r/sub"}, {"https://host2/o/r"}, {"https://host@evil/o/r"}, {"https://evil/host/o/r"},
	{"https://host/scm/r"}, {"https://host/r"}, {"https://host/group/scm/o/r"}, {"git@host:2222/o/r", "https://host/2222/o/r"},
	{"http://[::1]:3000/o/r", "git@[::1]:o/r.git", "ssh://git@[::1]/o/r"},
	{"https://github.com/o/r", "ssh://git@ssh.github.com:443/o/r.git"},
	{"https://gitlab.com/g/sub/r.git", "ssh://git@altssh.gitlab.com:443/g/sub/r.git"},
	{"https://bitbucket.org/o/r", "ssh://git@altssh.bitbucket.org:443/o/r.git"},
	{"https://org@dev.azure.com/org/My%20Project/_git/r", "git@ssh.dev.azure.com:v3/org/My%20Project/r", "ssh://git@ssh.dev.azure.com/v3/org/My Project/r",
		"https://org.visualstudio.com/My%20Project/_git/r", "https://org.visualstudio.com/DefaultCollection/My%20Project/_git/r", "org@vs-ssh.visualstudio.com:v3/org/My%20Project/r"},
	{"https://dev.azure.com/org/_git/r", "https://dev.azure.com/org/r/_git/r", "git@ssh.dev.azure.com:v3/org/r/r"},
	{"https://dev.azure.com/other/r/_git/r"},
}

func TestURLsMatchExactlyWhenTheyNameOneRepository(t *testing.T) {
	for i, group := range spellings {
		for j, other := range spellings {
			for _, a := range group {
				for _, b := range other {
					if matched := len(NewIndex([]Repo{{URLs: []string{a}}}, nil).match([]string{b})) == 1; matched != (i == j) {
						t.Errorf("%q (%s) and %q (%s): matched is %v", a, urlKey(a), b, urlKey(b), matched)
					}
				}
			}
		}
	}
}

func TestWhatIsNoRepositoryURLMatchesNothing(t *testing.T) {
	for _, raw := range []string{"", "https://", "https://host", "https://host/.git", "/srv/git/r", "file:///srv/r", "r"} {
		if key := urlKey(raw); key != "" {
			t.Errorf("%q has the key %q", raw, key)
		}
	}
}

func TestAliasesMatchAndCountOnce(t *testing.T) {
	repo := shop()
	repo.URLs = []string{"https://mirror.internal/shop", shopURL, "git@ssh.example.com:team/shop"}
	body := fmt.Sprintf(`{"ref":%q,"after":%q,"repository":{"clone_url":%q,"ssh_url":%q}}`, mainRef, commitA, shopURL, repo.URLs[2])
	newReceiver(token(secret), repo).send(t, "github", "push", secret, body).want(t, 202, "", announceA)
}

func TestDataCenterUnderAContextPathOrWithoutCloneLinks(t *testing.T) {
	for _, c := range []struct{ links, url string }{
		{`"clone":[{"href":"https://host/bitbucket/scm/key/r.git"}]`, "ssh://git@host:7999/key/r.git"},
		{`"self":[{"href":"https://host/bitbucket/projects/KEY/repos/r/browse"}]`, "https://host/bitbucket/scm/key/r.git"},
		{`"self":[{"href":"https://host/users/ann/repos/r/browse"}]`, "ssh://git@host:7999/~ann/r.git"},
	} {
		body := fmt.Sprintf(`{"repository":{"links":{%s}},"changes":[{"refId":%q,"toHash":%q}]}`, c.links, mainRef, commitA)
		newReceiver(token(secret), Repo{Name: "default/shop", URLs: []string{c.url}}).
			send(t, "bitbucket-server", "repo:refs_changed", secret, body).want(t, 202, "", announceA)
	}
}

func TestCredentialsAreDroppedFromURLs(t *testing.T) {
	for raw, want := range map[string]string{
		"https://u:pw@host:3000/o/r.git": "https://host:3000/o/r.git",
		"https://u:p/w@host/o/r":         "https://host/o/r",
		"https://u:p?w@host/o/r":         "https://",
		"https://host/o/r?token=p@w":     "https://",
		"u:p://w@host:o/r":               "host:o/r",
	} {
		if got := withoutCredentials(raw); got != want {
			t.Errorf("%q became %q, want %q", raw, got, want)
		}
	}
}
