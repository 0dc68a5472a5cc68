package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/pushboat/pushboat/internal/state"
)

// changingApp is a large app on a distant Cluster, of which one object changes again and again.
type changingApp struct {
	distantShop
	app application
	// edit changes the object.
	edit func(*application)
}

func (d *distantServer) change(r *result) {
	twin, _ := d.newFarPlace()
	var floor samples
	for range 3 {
		start := time.Now()
		d.must(twin.apply(d.ctx, appName(0), d.newValue()))
		floor = append(floor, time.Since(start))
	}
	for _, format := range formats {
		d.changeFormat(r, format.name, format.isChart, floor)
	}
	r.note("Counts are the most of any round, and times are medians. A warm worker has deployed the bundle before, though perhaps not last. " +
		"For a new one, both workers are replaced just before the push.")
	d.describe(r)
}

func (d *distantServer) changeFormat(r *result, format string, isChart bool, floor samples) {
	requestGoal, inRowGoal := 8.0, 6.0
	if isChart {
		requestGoal, inRowGoal = 16, 10
	}
	report := func(name string, js journeys) {
		r.limit(name+": requests", number, slices.Max(js.requests()), requestGoal)
		r.limit(name+": in a row", number, slices.Max(js.inRow()), inRowGoal)
		r.contrast(name+": webhook to Ready", seconds, js.times().seconds(), floor.seconds(), "one apply")
		r.note("%s: %v requests, %v in a row.", name, js.requests(), js.inRow())
	}
	c := &changingApp{distantShop: d.newDistantShop(), app: d.newApp("large", d.objects, isChart)}
	defer c.stop()
	c.deploy(c.app.files(), 2)
	// From a chart's second upgrade on, each also deletes an old revision.
	c.app.setting = d.newValue()
	c.deploy(c.app.files(), 2)
	c.awaitQuiet()

	for _, changed := range []struct {
		kind string
		edit func(*application)
	}{
		{"ConfigMap", func(a *application) { a.setting = d.newValue() }},
		{"Deployment", func(a *application) { a.tag = d.newValue() }},
	} {
		c.edit = changed.edit
		name := format + " " + changed.kind
		report(name+", warm worker", c.collect(r, name+" warm", c.onWarmWorker))
		report(name+", new worker", c.collect(r, name+" new", c.onNewWorker))
	}
}

// collect plays rounds until enough of them count.
func (c *changingApp) collect(r *result, name string, play func(*result, string) (journey, bool)) (js journeys) {
	wanted := max(c.rounds/10, 1)
	for round := 0; len(js) < wanted; round++ {
		if round == wanted+spareRounds {
			c.t.Fatalf("%s: only %d of %d rounds could be counted", name, len(js), round)
		}
		if j, counts := play(r, fmt.Sprint(name, " ", round+1)); counts {
			js = append(js, j)
		}
	}
	return js
}

func (c *changingApp) pushEdit(r *result, name string) (j journey, counts bool) {
	m := c.meter(r, name)
	defer m.close()
	c.edit(&c.app)
	return c.push(m, c.app)
}

// onWarmWorker does not count a round in which a worker met the bundle for the first time.
func (c *changingApp) onWarmWorker(r *result, name string) (j journey, counts bool) {
	hasDeployed := func(w *member) bool { return c.jobsRunBy(w)[string(state.DeployJob)] > 0 }
	cold := slices.DeleteFunc(slices.Clone(c.workers), hasDeployed)
	j, counts = c.pushEdit(r, name)
	return j, counts && !slices.ContainsFunc(cold, hasDeployed)
}

func (c *changingApp) onNewWorker(r *result, name string) (j journey, counts bool) {
	c.replaceWorkers()
	c.awaitQuiet()
	return c.pushEdit(r, name)
}
