package main

import "fmt"

func (b *bigShop) oneChange(r *result) {
	if b.value == "" {
		b.deploy(&result{Case: "set-up"}, 0)
	}
	few := b.shop.pushRounds(r, b.cluster, b.bundles, b.rounds)
	r.compare("Webhook to object changed", seconds, few.times.seconds(), b.needOnePush(), "one-push", 2)
	few.report(r, b.bundles)
	if b.manyBundles == 0 {
		return
	}

	b.progress("deploying %d bundles", b.manyBundles)
	b.shop.deploy(smallBundles(b.bundles, b.manyBundles, b.value), b.manyBundles)
	many := b.shop.pushRounds(r, b.cluster, b.manyBundles, max(b.rounds/3, 1))
	r.show(fmt.Sprintf("Webhook to object changed, among %d", b.manyBundles), seconds, many.times.seconds())
	many.report(r, b.manyBundles)
	r.compare(fmt.Sprintf("Growth from %d to %d bundles", b.bundles, b.manyBundles), factor,
		many.times.seconds()/few.times.seconds(), many.fetches.seconds()/few.fetches.seconds(), "growth of the git fetch", 1)

	want := map[string]string{}
	for i := range b.manyBundles {
		want[appName(i)] = b.value
	}
	want[few.object], want[many.object] = few.value, many.value
	b.verifyEach(b.cluster, want)
}

func (p pushes) report(r *result, bundles int) {
	if p.counted == 0 {
		r.Errors = append(r.Errors, "every round met a periodic check, so requests could not be counted")
		return
	}
	r.limit(fmt.Sprintf("API requests, among %d", bundles), number, float64(p.requests), 4)
	r.note("Among %d: %s; the bare git fetch takes %s. Requests are the most of the %d rounds that met no periodic check.",
		bundles, p.times, seconds.format(p.fetches.seconds()), p.counted)
}
