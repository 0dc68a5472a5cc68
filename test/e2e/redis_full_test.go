package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// noise does not compress.
func noise(seed, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
	return string(data)
}

// assets are bundles of half a MiB each. That is in what looks like an archive, since one may be a chart and so is stored.
func assets(seed, bundles int) files {
	all := files{}
	for i := range bundles {
		name := fmt.Sprint("big", i)
		all = merged(all, app(name, "1"), files{"apps/" + name + "/assets.zip": "PK" + noise(seed*bundles+i, 512<<10)})
	}
	return all
}

func TestCommitThatDoesNotFitInRedisFailsAloneAndRecovers(t *testing.T) {
	for name, denied := range map[string][]any{"INFO answers": nil, "INFO is refused": {"ACL", "SETUSER", "default", "-info"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			rdb := e.Redis.Client()
			must(t, rdb.ConfigSet(t.Context(), "maxmemory", "8mb").Err())
			if denied != nil {
				must(t, rdb.Do(t.Context(), denied...).Err())
			}
			local := e.AddCluster("local", nil)
			other := e.Git.Repo(t, "team/other")
			other.Commit(app("other", "1"))
			e.SetGitRepo("other", "paths: [apps/*]", "repo: "+other.URL)
			e.SetGitRepo("shop", "paths: [apps/*]")
			e.Repo.Commit(app("web", "1"))
			e.Start("--retry-max", "4s")
			e.AwaitReady("shop", e.Repo.Head())

			commit := e.Push(assets(1, 16))
			e.StaysFailed("shop", commit[:7], "not fit in Redis", "8.0 MiB", "shop-apps-big")
			tip := other.Commit(app("other", "2"))
			e.WantQueued(e.Deliver(pushHook(other.URL, mainRef, tip)), "other")
			e.AwaitReady("other", tip)
			local.WantValue("web", "1")

			must(t, rdb.ConfigSet(t.Context(), "maxmemory", "64mb").Err())
			e.AwaitReady("shop", commit)
		})
	}
}

func TestFilesThatAreNeverDeployedNeedNoRoomInRedis(t *testing.T) {
	e := newEnv(t)
	must(t, e.Redis.Client().ConfigSet(t.Context(), "maxmemory", "8mb").Err())
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(merged(app("web", "1"), files{"apps/web/image.bin": noise(1, 9<<20)}))
	e.Start()
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("web", "1")
}

func TestDownloadedChartThatDoesNotFitInRedisStaysAnError(t *testing.T) {
	e := newEnv(t)
	must(t, e.Redis.Client().ConfigSet(t.Context(), "maxmemory", "8mb").Err())
	e.AddCluster("local", nil)
	charts := e.Git.Repo(t, "team/charts")
	charts.Commit(merged(chart("web"), files{"web/image.bin": noise(1, 3<<20)}))
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(remoteChartApp("a", "chart: 'git::%s//web'", charts.URL))
	e.Start()
	e.StaysFailed("shop", "not fit in Redis", "the chart of bundle shop-apps-a")
}

func TestFilesOfAnEarlierCommitMakeRoomInRedis(t *testing.T) {
	e := newEnv(t)
	must(t, e.Redis.Client().ConfigSet(t.Context(), "maxmemory", "16mb").Err())
	e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(assets(1, 6))
	e.Start()
	e.AwaitReady("shop", e.Repo.Head())
	// Redis has room for two of these commits, and not for three.
	for seed := range 2 {
		e.awaitNoJobs()
		e.AwaitReady("shop", e.Push(assets(2+seed, 6)))
	}
}
