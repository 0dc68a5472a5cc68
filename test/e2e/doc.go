// Package e2e tests Pushboat from the outside. It runs the real programs against
// real Redis, git and Kubernetes API servers, and uses only what a user has:
// configuration files, flags, webhooks, the status API and the clusters.
//
// Each test gets an installation of its own from newEnv, and runs in parallel
// with the others. The files named harness_*_test.go hold the helpers
// that several topics use:
//
//	e := newEnv(t)
//	local := e.AddCluster("local", nil)
//	e.SetGitRepo("shop", "paths: [apps/*]")
//	e.Repo.Commit(files{"apps/web/web.yaml": configMap("web", "1")})
//	e.Start()
//
//	commit := e.Push(files{"apps/web/web.yaml": configMap("web", "2")})
//	e.AwaitReady("shop", commit)
//	local.WantValue("web", "2")
//
// Unless a test says otherwise, GitRepos are polled only hourly, so whatever
// arrives was brought by a webhook.
package e2e
