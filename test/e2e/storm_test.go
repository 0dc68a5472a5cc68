package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestS1RepeatedWebhooksAndAWrongStoredCommitStartNoLoop(t *testing.T) {
	const interval = time.Second
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	names := []string{"web", "db", "cache"}
	commitAll := func(value string) string {
		for _, name := range names {
			e.Repo.Write(app(name, value))
		}
		return e.Repo.Commit(nil)
	}
	awaitAll := func(commit, value string) {
		t.Helper()
		for _, name := range names {
			e.AwaitReady(name, commit)
			local.WantValue(name, value)
		}
	}
	for _, name := range names {
		e.SetGitRepo(name, "paths: [apps/"+name+"]", "pollingInterval: "+interval.String())
	}
	first := commitAll("1")
	e.Start()
	awaitAll(first, "1")

	downloads := e.Git.Downloads(e.Repo.Name)
	commit := commitAll("2")
	for range 100 {
		e.Announce(commit)
	}
	awaitAll(commit, "2")

	local.Proxy.Reset()
	idleSince, listings := time.Now(), e.Git.Listings(e.Repo.Name)
	e.AwaitChecks("web", 2)
	local.WantNoWrites()

	wrong := strings.Repeat("bad0", 10)
	for _, name := range names {
		for _, place := range storedCommitPlaces(name) {
			e.corrupt(place, commit, wrong)
		}
	}
	for _, name := range names {
		for _, place := range storedCommitPlaces(name) {
			e.awaitStored(place, commit, wrong)
		}
	}
	awaitAll(commit, "2")
	e.AwaitChecks("web", 2)

	local.WantNoWrites()
	if n := e.Git.Downloads(e.Repo.Name) - downloads; n != 1 {
		t.Errorf("the commit was downloaded %d times", n)
	}
	// A slow machine only raises this allowance. It leaves room for jitter, and for
	// the runs that the webhooks and the repair may have added.
	polls := int(time.Since(idleSince)/(interval*9/10)) + 3
	if n := e.Git.Listings(e.Repo.Name) - listings; n > polls*len(names) {
		t.Errorf("%d ref listings in the time of %d polls of %d GitRepos", n, polls, len(names))
	}
}

func TestWebhookForTheTipOfAnIdleRepoIsADuplicate(t *testing.T) {
	e, local := newShop(t)
	local.Proxy.Reset()
	listings := e.Git.Listings(e.Repo.Name)
	for range 20 {
		if r := e.Announce(e.Repo.Head()); r.Status != 200 || r.Result != "duplicate" {
			t.Fatalf("got %+v", r)
		}
	}
	e.awaitNoJobs()
	if n := e.Git.Listings(e.Repo.Name) - listings; n > 0 {
		t.Errorf("duplicates caused %d ref listings", n)
	}
	local.WantNoWrites()
}

// hashField is a place in Redis. Tests look there only to damage it.
type hashField struct{ key, field string }

func storedCommitPlaces(name string) []hashField {
	repo := configNamespace + "/" + name
	return []hashField{
		{"{pushboat}:v1:repo:" + repo, "source"},
		{"{pushboat}:v1:repo:" + repo, "scan"},
		{"{pushboat}:v1:queue:settled", "fetch:" + repo},
	}
}

// corrupt replaces text in one step, and waits for it to be there to be replaced.
func (e *env) corrupt(place hashField, old, replacement string) {
	e.t.Helper()
	const script = `
		local value, n = string.gsub(redis.call('HGET', KEYS[1], ARGV[1]) or '', ARGV[2], ARGV[3])
		if n == 0 then return redis.error_reply(KEYS[1] .. ' ' .. ARGV[1] .. ' lacks ' .. ARGV[2]) end
		return redis.call('HSET', KEYS[1], ARGV[1], value)`
	client := e.Redis.Client()
	e.Eventually(func() error {
		return client.Eval(e.t.Context(), script, []string{place.key}, place.field, old, replacement).Err()
	})
}

func (e *env) awaitStored(place hashField, want, unwanted string) {
	e.t.Helper()
	client := e.Redis.Client()
	e.Eventually(func() error {
		value, err := client.HGet(e.t.Context(), place.key, place.field).Result()
		if err == nil && (!strings.Contains(value, want) || strings.Contains(value, unwanted)) {
			err = fmt.Errorf("%v has not healed: %s", place, value)
		}
		return err
	})
}
