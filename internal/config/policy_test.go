package config

import (
	"testing"
)

func TestAllowedRepoPatternsCannotBeLeftByARoundaboutURL(t *testing.T) {
	t.Parallel()
	limits := object("GitRepoRestriction", "limits", "allowedRepoPatterns: ['git.example[/:].*team-a/']")
	for url, allowed := range map[string]bool{
		"ssh://git@git.example/team-a/x.git":                    true,
		"https://me:a%2Fb@git.example/team-a/my%20shop.git":     true,
		"ssh://git@git.example/team-a/../team-b/x.git":          false,
		"ssh://git@git.example/team-a/%2e%2e/team-b/x.git":      false,
		"ssh://git@git.example/team-a/.%2E/team-b/x.git":        false,
		"ssh://git@git.example/team-a/x%2f..%2f..%2fteam-b/x":   false,
		"https://git.example/team-a/%252e%252e/team-b/x.git":    false,
		`https://git.example/team-a/x\..\..\team-b/x.git`:       false,
		"https://git.example/team-a/x%5c..%5c..%5cteam-b/x.git": false,
		"git@git.example:../other/team-a/x.git":                 false,
	} {
		s := read(t, map[string]string{"a.yaml": limits, "b.yaml": object("GitRepo", "shop", "spec: {repo: '"+url+"'}")})
		if refusal := s.Repo(name("shop")).Refusal; (refusal == "") != allowed {
			t.Errorf("%s: the refusal is %q", url, refusal)
		}
	}
}

func TestDefaultGitSecretIsNotUsedWhereAPolicyExcludesIt(t *testing.T) {
	t.Parallel()
	for names, want := range map[string]string{"": "shared", "gitcredential": "shared", "own": ""} {
		s := read(t, map[string]string{
			"a.yaml": repo("shop", "x"), "b.yaml": object("Secret", "gitcredential", "stringData: {password: shared}"),
			"c.yaml": object("Policy", "limits", "gitRepo: {allowedClientSecretNames: ["+names+"]}"),
		})
		secret, err := s.GitSecret(s.Repo(name("shop")))
		if must(t, err); string(secret.Data["password"]) != want {
			t.Errorf("with [%s] allowed, the password is %q", names, secret.Data["password"])
		}
	}
}
