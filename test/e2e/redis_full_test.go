package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// assets are files that do not compress, in bundles of half a MiB each.
func assets(seed byte, bundles int) files {
	all, random := files{}, rand.NewChaCha8([32]byte{seed})
	for i := range bundles {
		data := make([]byte, 512<<10)
		_, _ = random.Read(data)
		name := fmt.Sprint("big", i)
		all = merged(all, app(name, "1"), files{"apps/" + name + "/image.bin": string(data)})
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
