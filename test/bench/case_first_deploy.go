package main

import (
	"fmt"
	"time"
)

// bigShop is one GitRepo with many small bundles, on one Cluster.
type bigShop struct {
	*stage
	shop    *gitRepo
	cluster place
	// value is empty until the bundles are deployed.
	value string
}

// bigShopCases are first-deploy, and then one-change on what that has deployed.
func bigShopCases(s *stage) {
	b := &bigShop{stage: s}
	s.measure("first-deploy", fmt.Sprintf("First deploy of %d small bundles", s.bundles), b.firstDeploy)
	s.measure("one-change", fmt.Sprintf("One change among %d small bundles", s.bundles), b.oneChange)
}

// deploy replaces the installation with a new one, and times its first deploy.
func (b *bigShop) deploy(r *result, run int) time.Duration {
	if b.value = ""; b.shop != nil {
		b.shop.stop()
	}
	b.shop, b.cluster = b.newShop(smallBundles(0, 1, b.newValue()), 1)
	m, next := b.shop.meter(r, fmt.Sprint("run ", run+1)), b.newValue()
	defer m.close()
	took := b.shop.rollOut(m, smallBundles(0, b.bundles, next), b.bundles)
	b.verify([]place{b.cluster}, b.bundles, next)
	b.value = next
	return took
}

func (b *bigShop) firstDeploy(r *result) {
	floor := func() time.Duration { return b.bareApply([]place{b.newPlace(b.apis[0])}, b.bundles) }
	floor() // warms the API server
	var times, floors samples
	for run := range b.runs {
		inTurn(run, func() { floors = append(floors, floor()) }, func() { times = append(times, b.deploy(r, run)) })
	}
	r.compare("Webhook to Ready", seconds, times.seconds(), floors.seconds(), "bare parallel apply", 3.5)
	r.note("Pushboat: %s. Floor: %s, with %d applies at once.", times, floors, floorParallel)
	r.note("Each run has new workers, a new Redis and a new namespace. One of the bundles is there already, so that the GitRepo is valid.")
}
