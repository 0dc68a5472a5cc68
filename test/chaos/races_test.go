package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

// These tests force orders of events that random faults meet only now and then.

// calm is an installation with one cluster and one receiver, settled at the first
// commit. A second worker is for races between two jobs that both run to their end.
func calm(t *testing.T, workers int, workerFlags ...string) *storm {
	t.Helper()
	t.Parallel()
	c := campaign{cast: cast{receivers: 1, workers: workers}, patience: *patience, programs: *programs, workerFlags: workerFlags}
	s := c.begin(t, []*testenv.KubeCluster{server})
	s.mustSettle()
	return s
}

func (s *storm) mustSettle() {
	s.t.Helper()
	if err := s.settle(); err != nil {
		s.t.Fatalf("%v", s.explain(err))
	}
}

func (s *storm) edit(change func(*tree)) {
	t := s.tip().tree.clone()
	change(&t)
	s.deliver(s.commit(t, "an edit"))
}

// stalled is one request that is held on its way to the cluster.
type stalled struct {
	s               *storm
	arrived, landed atomic.Bool
	answer          int // set before landed
	release         func()
}

// stall holds the next request with this method whose path and body hold every text.
func (s *storm) stall(method string, texts ...string) *stalled {
	return s.stallOn(s.clusters[0], method, texts...)
}

func (s *storm) stallOn(c *cluster, method string, texts ...string) *stalled {
	released := make(chan struct{})
	h := &stalled{s: s, release: sync.OnceFunc(func() { close(released) })}
	s.t.Cleanup(h.release)
	c.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body) // the server refuses a part of one
		r.Body = io.NopCloser(bytes.NewReader(body))
		matches := r.Method == method
		for _, text := range texts {
			matches = matches && strings.Contains(r.URL.Path+string(body), text)
		}
		if !matches || h.arrived.Swap(true) {
			next.ServeHTTP(w, r)
			return
		}
		<-released
		result := httptest.NewRecorder()
		next.ServeHTTP(result, r.WithContext(context.WithoutCancel(r.Context())))
		h.answer = result.Code
		h.landed.Store(true)
		replay(w, result)
	})
	return h
}

func (s *storm) await(what string, done func() bool) {
	s.t.Helper()
	testenv.Eventually(s.t, *patience, func() error {
		if !done() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}

// abandon waits for the request, and then replaces whichever worker sent it.
// The new workers find the branch at tip, and no earlier plan in Redis.
func (h *stalled) abandon(tip commit) {
	h.s.await("the request to be sent", h.arrived.Load)
	for _, worker := range h.s.workers {
		worker.process.Kill()
	}
	h.s.returnTo(tip)
	h.s.flushRedis()
	for _, worker := range h.s.workers {
		h.s.start(worker)
	}
}

func (h *stalled) land() {
	h.release()
	h.s.await("the request to land", h.landed.Load)
	h.s.t.Logf("the stalled request was answered %d", h.answer)
}

func TestWorkerKilledBeforeItSupersedesARevisionLeavesOneDeployed(t *testing.T) {
	s := calm(t, 1)
	supersede := s.stall(http.MethodPut, "sh.helm.release.v1.shop-apps-extra-a.v1")
	s.edit(func(t *tree) { t.addBundle("extra-a", chart, "v1") })
	supersede.abandon(s.tip())
	s.mustSettle()
}

func TestLateRevisionDoesNotLeaveAReleasePending(t *testing.T) {
	s := calm(t, 1)
	first, create := s.tip(), s.stall(http.MethodPost, "sh.helm.release.v1.shop-apps-extra-a.v2")
	s.edit(func(t *tree) { t.addBundle("extra-a", chart, "v1") })
	create.abandon(first)
	s.mustSettle()
	create.land()
	s.mustSettle()
}

func TestLateDeletionOfAnObjectThatIsWantedAgainIsRefused(t *testing.T) {
	s := calm(t, 1)
	first, remove := s.tip(), s.stall(http.MethodDelete, "/item-0")
	s.edit(func(t *tree) { delete(t.objects, item(0)) })
	remove.abandon(first)
	s.mustSettle()
	remove.land()
	if remove.answer != http.StatusConflict {
		t.Fatalf("the late deletion was answered %d, want a conflict", remove.answer)
	}
	s.mustSettle()
}

func TestLateUpdateDoesNotBringAPrunedObjectBack(t *testing.T) {
	s := calm(t, 1)
	update := s.stall(http.MethodPatch, "/item-0")
	s.edit(func(t *tree) { t.objects[item(0)] = object{baseBundle, "v1"} })
	update.abandon(s.tip())
	s.edit(func(t *tree) { delete(t.objects, item(0)) })
	s.mustSettle()
	update.land()
	s.mustSettle()
}

func TestObjectThatADeadWorkerCreatesLateIsStillPruned(t *testing.T) {
	s := calm(t, 1, "--lease", "4s")
	first, create := s.tip(), s.stall(http.MethodPatch, "/item-9")
	s.edit(func(t *tree) { t.objects[item(9)] = object{baseBundle, "v1"} })
	create.abandon(first)
	s.await("pruning to wait", func() bool { return strings.Contains(s.deployment(baseBundle).Message, "interrupted run") })
	create.land()
	s.mustSettle()
}

func TestObjectThatIsCreatedAfterItsRequestTimedOutIsStillPruned(t *testing.T) {
	s := calm(t, 1, "--lease", "4s")
	first, c := s.tip(), s.clusters[0]
	late := make(chan func(), 1)
	c.intercept(testenv.When(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/item-9")
	}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		detached := r.Clone(context.WithoutCancel(r.Context()))
		detached.Body = io.NopCloser(bytes.NewReader(body))
		select {
		case late <- func() { next.ServeHTTP(httptest.NewRecorder(), detached) }:
		default:
		}
		w.WriteHeader(http.StatusGatewayTimeout)
	}))
	s.edit(func(t *tree) { t.objects[item(9)] = object{baseBundle, "v1"} })
	s.await("the request to time out", func() bool { return len(late) > 0 })
	s.deliver(s.returnTo(first))
	s.await("pruning to wait", func() bool { return strings.Contains(s.deployment(baseBundle).Message, "interrupted run") })
	(<-late)()
	s.mustSettle()
}

func TestLateUpdateFromAnUndoneCommitIsMended(t *testing.T) {
	s := calm(t, 1)
	first, update := s.tip(), s.stall(http.MethodPatch, "/item-0")
	s.edit(func(t *tree) { t.objects[item(0)] = object{baseBundle, "v1"} })
	update.abandon(first)
	s.mustSettle()
	update.land()
	s.mustSettle()
}

func TestObjectThatMovesAndMovesBackDuringItsAdoptionSurvives(t *testing.T) {
	s := calm(t, 2)
	first, adopt := s.tip(), s.stall(http.MethodPatch, "/anchor-0")
	s.edit(func(t *tree) { t.objects[anchor(0)] = object{layeredBundle, "v0"} })
	s.await("the adoption to be sent", adopt.arrived.Load)
	s.deliver(s.returnTo(first))
	s.awaitReady(baseBundle, first)
	adopt.land()
	s.mustSettle()
}

func TestLateAdoptionAfterAnInterruptedMoveBackDeletesNothing(t *testing.T) {
	s := calm(t, 2)
	first, adopt := s.tip(), s.stall(http.MethodPatch, "/anchor-0")
	s.edit(func(t *tree) { t.objects[anchor(0)] = object{layeredBundle, "v0"} })
	s.await("the adoption to be sent", adopt.arrived.Load)
	// The first owner's record takes the object back, and its job fails right after.
	var failed atomic.Bool
	s.clusters[0].intercept(testenv.When(func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, fullName(baseBundle)) && !failed.Swap(true)
	}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	s.deliver(s.returnTo(first))
	s.awaitReady(baseBundle, first)
	adopt.land()
	s.mustSettle()
}

func TestRemovedBundleFoundAfterRedisIsLostWaitsForItsHeir(t *testing.T) {
	s := calm(t, 1)
	c := s.clusters[0]
	c.intercept(testenv.Disconnect())
	s.edit(func(t *tree) {
		delete(t.bundles, "extra-a")
		maps.DeleteFunc(t.objects, func(_ ref, o object) bool { return o.bundle == "extra-a" })
		t.objects[anchor(2)], t.broken = object{layeredBundle, "v0"}, layeredBundle
		t.flaw = 1 // it fails to render; an unreadable fleet.yaml would stop every removal
	})
	s.flushRedis()
	// The plan is made without the removed bundle, of which only its record knows.
	s.await("a plan", func() bool { return s.deployment(layeredBundle).Bundle != "" })
	c.restore()
	s.await("the removal to wait for the broken bundle, or to go ahead", func() bool {
		_, deleted := c.deletions()[anchor(2)]
		return deleted || strings.Contains(s.deployment("extra-a").Message, fullName(layeredBundle))
	})
	s.edit(func(t *tree) { t.broken = "" })
	s.mustSettle()
}

// Under random faults a sibling's held change often holds the removal too, which would hide this.
func TestPauseAloneHoldsTheRemovalOfABundle(t *testing.T) {
	s := calm(t, 1)
	s.edit(func(t *tree) { t.addBundle("extra-c", plain, "v1") })
	s.mustSettle()
	resume := s.pause(repoName, *patience)
	s.drop(resident("extra-c"))
	s.await("the removal to be held, or to go ahead", func() bool {
		_, deleted := s.clusters[0].deletions()[resident("extra-c")]
		return deleted || s.deployment("extra-c").State == "Paused"
	})
	resume()
	s.mustSettle()
}

func TestObjectThatMovesBetweenStagedBundlesDuringAPauseSurvives(t *testing.T) {
	t.Parallel()
	c := campaign{cast: cast{receivers: 1, workers: 2}, patience: *patience, programs: *programs}
	s := c.begin(t, []*testenv.KubeCluster{server, server})
	s.mustSettle()
	const heir = "extra-b"
	last := s.clusters[1]
	resume := s.pause(repoName, *patience)
	s.edit(func(t *tree) {
		t.addBundle(heir, plain, "v1")
		t.objects[anchor(0)] = object{heir, "v0"}
	})
	s.await("the commit to be held", func() bool { return s.deploymentOn(last, heir).State == "Paused" })

	// The old owner's rollout reaches the last cluster before the heir's does.
	onCanary, onLast := s.stall(http.MethodPost, fullName(heir)), s.stallOn(last, http.MethodPost, fullName(heir))
	resume()
	waitsOrDeleted := func() bool {
		_, deleted := last.deletions()[anchor(0)]
		return deleted || strings.Contains(s.deploymentOn(last, baseBundle).Message, fullName(heir))
	}
	s.await("pruning to wait for the heir", waitsOrDeleted)
	onCanary.land()
	s.await("the heir's turn", onLast.arrived.Load)
	s.await("pruning to go on waiting, or to go ahead", waitsOrDeleted)
	onLast.land()
	s.mustSettle()
}

type deployment struct{ Bundle, Cluster, State, Commit, Message string }

// deployment returns a bundle's status, or nothing while that cannot be read.
func (s *storm) deployment(bundle string) deployment { return s.deploymentOn(s.clusters[0], bundle) }

func (s *storm) deploymentOn(c *cluster, bundle string) deployment {
	var page struct{ Items []deployment }
	if body, err := get(s.receivers[0], statusPath+"/deployments"); err == nil {
		must(s.t, json.Unmarshal([]byte(body), &page))
	}
	if i := slices.IndexFunc(page.Items, func(d deployment) bool { return d.Bundle == fullName(bundle) && d.Cluster == c.name }); i >= 0 {
		return page.Items[i]
	}
	return deployment{}
}

func (s *storm) awaitReady(bundle string, at commit) {
	s.await(bundle+" to be ready", func() bool {
		d := s.deployment(bundle)
		return d.State == "Ready" && d.Commit == at.hash
	})
}
