package webhook

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// samples returns the folder of recorded payloads in go-playground/webhooks.
func samples(t testing.TB) string {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/go-playground/webhooks/v6").Output()
	if err != nil {
		t.Fatalf("find the webhooks module: %v", err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), "testdata")
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestRecordedPushes(t *testing.T) {
	dir := samples(t)
	for _, c := range []struct{ provider, file, event, url, branch, revision, commit string }{
		{"github", "github/push.json", "push", "ssh://git@ssh.github.com:443/binkkatal/sample_app", "", "", "fd489864e7642b48eaad6e3f155c10e46810ec72"},
		{"gitea", "gitea/push-event.json", "push", "git@localhost:example/example", "master", "", "67b56589a45103f891bdee7c0546e5d40bc02001"},
		{"gitea", "gitea/delete-event.json", "delete", "http://localhost:3000/example/example/", "example3", "", ""},
		{"gogs", "gogs/push-event.json", "push", "http://localhost:3000/unknwon/webhooks", "develop", "", "bffeb74224043ba2feb48d137756c8a9331c449a"},
		{"gogs", "gogs/create-event.json", "create", "git@gogs.example.com:user/repo.git", "feature-branch", "", ""},
		{"gogs", "gogs/delete-event.json", "delete", "git@gogs.example.com:user/repo.git", "obsolete-branch", "", ""},
		{"gitlab", "gitlab/push-event.json", "Push Hook", "https://example.com/Mike/Diaspora", "", "", "da1560886d4f094c3e6c9ef40349f7d38b5d27d7"},
		{"gitlab", "gitlab/system-push-event.json", "System Hook", "git@example.com:mike/diaspora.git", "master", "", "da1560886d4f094c3e6c9ef40349f7d38b5d27d7"},
		{"gitlab", "gitlab/tag-event.json", "Tag Push Hook", "git@example.com:jsmith/example.git", "", "v1.0.0", "82b3d5ae55f7080f1e6022629cdb57bfae7cccc7"},
		{"gitlab", "gitlab/system-tag-event.json", "System Hook", "git@example.com:jsmith/example.git", "", "v1.0.0", "5937ac0a7beb003549fc5fd26fc247adbce4a52e"},
		{"bitbucket", "bitbucket/repo-push.json", "repo:push", "git@bitbucket.org:team_name/repo_name.git", "name-of-branch", "", "709d658dc5b6d6afcd46049c2f332ee3f515a67d"},
		{"bitbucket-server", "bitbucket-server/repo-refs-changed.json", "repo:refs_changed", "https://server.bitbucket.local/scm/~gopher/webhook-test.git", "feature/wip", "", ""},
		{"azure-devops", "azuredevops/git.push.json", "", "git@ssh.dev.azure.com:v3/fabrikam-fiber-inc/Fabrikam-Fiber-Git/Fabrikam-Fiber-Git", "", "", "33b55f7cb7e7e245323987634f960cf4a6e6bc74"},
	} {
		t.Run(c.file, func(t *testing.T) {
			r := newReceiver(nil, Repo{Name: "a/b", URLs: []string{c.url}, Branch: c.branch, Revision: c.revision, OwnSecret: true, Secret: token(secret)})
			body := readFile(t, filepath.Join(dir, c.file))
			r.send(t, c.provider, c.event, secret, body).want(t, 202, "", Announcement{"a/b", c.commit})
			r.send(t, c.provider, c.event, "wrong", body).want(t, 401, "")
		})
	}
}

// Providers disable hooks that keep failing, so other events must get a 2xx.
func TestEveryOtherRecordedEventIsIgnoredOnceVerified(t *testing.T) {
	dir, r := samples(t), newReceiver(token(secret))
	eachProvider(t, func(t *testing.T, provider string) {
		files, _ := filepath.Glob(filepath.Join(dir, strings.Replace(provider, "azure-", "azure", 1), "*.json"))
		if len(files) == 0 {
			t.Fatal("no recorded payloads")
		}
		for _, file := range files {
			event := filepath.Base(file)
			if strings.HasPrefix(event, "system-") {
				event = "System Hook"
			}
			body := readFile(t, file)
			if a := r.send(t, provider, event, secret, body); a.Status != 200 || a.Result != "ignored" {
				t.Errorf("%s: %d %s", file, a.Status, a.Reason)
			}
			r.send(t, provider, event, "wrong", body).want(t, 401, "")
		}
	})
}
