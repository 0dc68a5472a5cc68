package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
)

var (
	pushA     = update{mainRef, commitA}
	announceA = Announcement{"default/shop", commitA}
)

func TestPushIsQueuedAndLogged(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		a := newReceiver(token(secret), shop()).push(t, provider, secret, update{mainRef, strings.ToUpper(commitA)})
		a.want(t, 202, "queued 1 GitRepo", announceA)
		d := a.logged
		if a.Result != "queued" || !slices.Equal(a.Repos, []string{"default/shop"}) || !slices.Equal(d.Repos, a.Repos) ||
			d.Provider != provider || d.ID != "id-1" || d.URL != shopURL || !slices.Equal(d.Refs, []string{mainRef}) || !d.Verified || d.Time.IsZero() {
			t.Errorf("got %+v", a)
		}
	})
}

func TestDeletionsAndNonHashesAnnounceNoCommit(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		for _, after := range []string{zeros, "", "abc123", "--upload-pack=" + commitA[14:], commitA[:20] + "x" + commitA[:19]} {
			newReceiver(token(secret), shop()).push(t, provider, secret, update{mainRef, after}).want(t, 202, "", Announcement{Repo: "default/shop"})
		}
	})
}

func TestEveryRefOfAPayloadCounts(t *testing.T) {
	urls := []string{shopURL}
	r := newReceiver(token(secret),
		Repo{Name: "a/main", URLs: urls, Branch: "main"},
		Repo{Name: "b/gone", URLs: urls, Branch: "feature/x"},
		Repo{Name: "c/tag", URLs: urls, Branch: "main", Revision: "v1"},
		Repo{Name: "d/default", URLs: urls},
		Repo{Name: "e/branch-named-like-the-tag", URLs: urls, Branch: "v1"},
		Repo{Name: "f/pinned", URLs: urls, Branch: "main", Revision: commitA})
	for _, provider := range []string{"bitbucket", "bitbucket-server", "azure-devops"} {
		r.push(t, provider, secret, pushA, update{"refs/heads/feature/x", zeros}, update{"refs/tags/v1", commitB}).want(t, 202, "",
			Announcement{"a/main", commitA}, Announcement{"b/gone", ""}, Announcement{"c/tag", commitB}, Announcement{"d/default", ""})
	}
}

func TestEverySpellingOfARefGetsItsPushes(t *testing.T) {
	const branch, tag = "refs/heads/stable", "refs/tags/stable"
	for _, c := range []struct {
		branch, revision string
		follows          []string
	}{
		{branch: "main", revision: "stable", follows: []string{branch, tag}},
		{revision: " stable\n", follows: []string{branch, tag}},
		{revision: branch, follows: []string{branch}},
		{revision: "heads/stable", follows: []string{branch}},
		{revision: tag, follows: []string{tag}},
		{revision: "tags/stable", follows: []string{tag}},
		{revision: "HEAD", follows: []string{branch, mainRef}},
		{branch: "HEAD", follows: []string{branch, mainRef}},
		{branch: "stable", follows: []string{branch}},
		{branch: tag, follows: []string{tag}},
		{branch: "main", revision: commitA},
	} {
		repo := &Repo{Name: "default/shop", URLs: []string{shopURL}, Branch: c.branch, Revision: c.revision}
		for _, ref := range []string{branch, tag, mainRef} {
			pushed, follows := update{ref, commitA}, slices.Contains(c.follows, ref)
			answer := newReceiver(token(secret), *repo).push(t, "bitbucket-server", secret, pushed)
			if follows {
				answer.want(t, 202, "", announceA)
			} else {
				answer.want(t, 200, "no GitRepo tracks "+ref)
			}
			if match := matchesOf([]*Repo{repo}, push{updates: []update{pushed}})[0]; match.Follows(ref) != follows {
				t.Errorf("%+v: a push to %s is recorded as %+v", c, ref, match)
			}
		}
	}

	// As for a worker, the tag wins over a branch of its name.
	r := newReceiver(token(secret), Repo{Name: "default/shop", URLs: []string{shopURL}, Revision: "stable"})
	r.push(t, "bitbucket-server", secret, update{branch, commitB}, update{tag, commitA}).want(t, 202, "", announceA)
}

func TestUnsetBranchFollowsThePayloadsDefault(t *testing.T) {
	r := newReceiver(token(secret), Repo{Name: "default/shop", URLs: []string{shopURL}})
	body := func(ref string) string {
		return fmt.Sprintf(`{"ref":%q,"after":%q,"repository":{"clone_url":%q,"default_branch":"trunk"}}`, ref, commitA, shopURL)
	}
	r.send(t, "github", "push", secret, body("refs/heads/trunk")).want(t, 202, "", announceA)
	r.send(t, "github", "push", secret, body(mainRef)).want(t, 200, "default/shop tracks refs/heads/trunk")
	r.push(t, "bitbucket", secret, pushA).want(t, 202, "", announceA)
	r.push(t, "bitbucket", secret, update{"refs/tags/v1", commitA}).want(t, 200, "tracks the default branch")
}

func TestAnnotatedTagsArePeeled(t *testing.T) {
	r := newReceiver(token(secret), Repo{Name: "default/shop", URLs: []string{shopURL}, Revision: "v1"})
	for provider, event := range map[string]string{"github": "push", "gitea": "push", "gitlab": "Tag Push Hook"} {
		body := fmt.Sprintf(`{"ref":"refs/tags/v1","after":%q,"head_commit":{"id":%[2]q},"checkout_sha":%[2]q,
			"repository":{"clone_url":%[3]q},"project":{"web_url":%[3]q}}`, commitB, commitA, shopURL)
		r.send(t, provider, event, secret, body).want(t, 202, "", announceA)
	}
	body := fmt.Sprintf(`{"ref":"v1","ref_type":"tag","sha":%q,"repository":{"clone_url":%q}}`, commitA, shopURL)
	r.send(t, "gogs", "create", secret, body).want(t, 202, "", announceA)
}

func TestFormBodies(t *testing.T) {
	r := newReceiver(token(secret), shop())
	_, payload := pushOf("github", pushA)
	form := url.Values{"payload": {payload}}.Encode()
	r.deliver(t, sign("github", "push", secret, form), form).want(t, 202, "", announceA)
	r.deliver(t, sign("gitea", "push", secret, payload), form).want(t, 202, "", announceA)
	r.deliver(t, sign("gogs", "push", secret, payload), form).want(t, 202, "", announceA)
	r.send(t, "github", "push", secret, "payload=%zz").want(t, 400, "invalid URL escape")

	// An unsigned second field must not be the one that is read.
	forged := url.Values{"payload": {strings.ReplaceAll(payload, commitA, commitB)}}.Encode()
	r.deliver(t, sign("gitea", "push", secret, payload), forged+"&"+form).want(t, 401, "")
	r.deliver(t, sign("gitea", "push", secret, payload), form+"&"+forged).want(t, 202, "", announceA)
}

func TestVerifiedPushThatMatchesNothingSaysWhy(t *testing.T) {
	a := newReceiver(token(secret)).push(t, "github", secret, pushA)
	a.want(t, 200, "no GitRepo uses "+shopURL)
	if a.Result != "ignored" || a.logged.Reason != a.Reason {
		t.Errorf("got %+v", a)
	}
	newReceiver(token(secret), shop()).push(t, "github", secret, update{"refs/heads/dev", commitA}).
		want(t, 200, "no GitRepo tracks refs/heads/dev: default/shop tracks refs/heads/main")
}

func TestDuplicatesAndStorageFailures(t *testing.T) {
	other := shop()
	other.Name = "default/web"
	r := newReceiver(token(secret), shop(), other)
	both := []Announcement{announceA, {"default/web", commitA}}

	r.sink.duplicates = []string{"default/shop"}
	a := r.push(t, "github", secret, pushA)
	a.want(t, 202, "1 more already had", both...)
	if !slices.Equal(a.Repos, []string{"default/web"}) {
		t.Errorf("queued %v", a.Repos)
	}

	r.sink.duplicates = []string{"default/shop", "default/web"}
	a = r.push(t, "github", secret, pushA)
	a.want(t, 200, "already", both...)
	if a.Result != "duplicate" || len(a.Repos) != 2 {
		t.Errorf("got %+v", a)
	}

	r.sink.err = errors.New("redis: connection refused")
	r.push(t, "github", secret, pushA).want(t, 503, "connection refused", both...)

	r.handler.index = func() *Index { return nil }
	r.push(t, "github", secret, pushA).want(t, 503, "configuration")
}

func TestMalformedPayloadsNameTheCause(t *testing.T) {
	r := newReceiver(token(secret), shop())
	eachProvider(t, func(t *testing.T, provider string) {
		event, body := pushOf(provider, pushA)
		for body, cause := range map[string]string{
			"": "not a JSON object", "null": "not a JSON object", "[]": "not a JSON object",
			body[:len(body)-1]: "invalid JSON at byte", body + "}": "invalid JSON at byte",
			strings.Replace(body, `"`+shopURL+`"`, "7", 1):  "cannot be a JSON number",
			strings.Replace(body, `"`+commitA+`"`, "[]", 1): "cannot be a JSON array",
		} {
			r.send(t, provider, event, secret, body).want(t, 400, cause)
		}
	})
	r.send(t, "github", "push", secret, "{}").want(t, 400, "names no ref")
	r.deliver(t, headers(), "{}").want(t, 400, "unknown provider")
	r.push(t, "bitbucket", secret, slices.Repeat([]update{pushA}, maxRefs)...).want(t, 202, "", announceA)
	r.push(t, "bitbucket", secret, slices.Repeat([]update{pushA}, maxRefs+1)...).want(t, 400, "more than 10000 refs")
}

func TestOddFieldsThatPushboatDoesNotNeedLoseNoPush(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		event, body := pushOf(provider, pushA)
		body = `{"date":"2026-01-01T00:00:00+01:00","createdDate":null,"commits":[{"timestamp":"soon"}],"sender":7,` + body[1:]
		body = strings.Replace(body, `"repository":{`, `"repository":{"created_at":"yesterday",`, 1)
		newReceiver(token(secret), shop()).send(t, provider, event, secret, body).want(t, 202, "", announceA)
	})
}

func TestDeliveryLogIsBoundedAndHoldsNoCredentials(t *testing.T) {
	long := strings.Repeat("é\x1b\xff", 5000)
	body := `{"ref":"refs/heads/x","repository":{"clone_url":"https://bot:hunter2@git.example.com/a/b?access_token=hunter2"}}`
	for _, key := range []string{secret, "wrong-" + secret} {
		header := sign("github", long, key, body)
		header.Set("X-GitHub-Delivery", long)
		a := newReceiver(token(secret)).deliver(t, header, body)
		entry, err := json.Marshal(a.logged)
		if err != nil || len(entry) > 2048 || a.logged.URL != "https://git.example.com/a/b" {
			t.Errorf("logged %s (%v)", entry, err)
		}
		for _, unwanted := range []string{"hunter2", secret, `\u001b`} {
			if strings.Contains(string(entry)+a.Reason, unwanted) {
				t.Errorf("%q shows in %s", unwanted, entry)
			}
		}
	}
}

func manyRepos(n int) []Repo {
	repos := make([]Repo, n)
	for i := range repos {
		repos[i] = Repo{Name: fmt.Sprintf("default/shop-%d", i), URLs: []string{shopURL}, Branch: "main", OwnSecret: true, Secret: token(secret)}
	}
	return repos
}

func TestManyReposOnOneURL(t *testing.T) {
	a := newReceiver(nil, manyRepos(1500)...).push(t, "github", secret, pushA)
	if len(a.announced) != 1500 || len(a.Repos) != 1500 || len(a.logged.Repos) != maxListed {
		t.Errorf("announced %d, named %d, logged %d", len(a.announced), len(a.Repos), len(a.logged.Repos))
	}
}

func BenchmarkPushTo1500Repos(b *testing.B) {
	r := newReceiver(nil, manyRepos(1500)...)
	for b.Loop() {
		r.push(b, "github", secret, pushA)
	}
}
