package main

import (
	"cmp"
	"fmt"
	"time"
)

// pages are what the case asks for. An overview's cost has a goal.
var pages = []struct {
	path     string
	overview bool
}{
	{"/", true},
	{"/repos/default/" + shopName, false},
	{"/clusters", false},
	{"/queue", false},
	{"/deliveries", false},
	{"/api/v1/repos", true},
	{"/api/v1/repos/default/" + shopName, false},
	{"/api/v1/repos/default/" + shopName + "/deployments", false},
	{"/api/v1/repos/default/" + shopName + "/history", false},
	{"/api/v1/repos/default/" + shopName + "/removals", false},
	{"/api/v1/orphans", false},
	{"/api/v1/deliveries", false},
	{"/metrics", false},
}

// replyLimit, in KiB, stands for "bounded": it leaves 21 bytes for each of 25,000 deployments.
const replyLimit = 512

// browse takes turns with a second installation that has one Cluster.
func (f *fleet) browse(r *result) {
	small, _ := f.newShop(smallBundles(0, f.fleetBundles, f.value), f.fleetBundles)
	defer small.stop()
	m := f.meter(r, "pages")
	defer m.close()
	var largest int
	m.during(func() {
		for _, page := range pages {
			rounds := 3
			if page.overview {
				rounds = max(f.rounds/3, rounds)
			}
			few, many := &visits{installation: small.installation}, &visits{installation: f.installation}
			for round := 0; round < rounds && few.err == nil && many.err == nil; round++ {
				inTurn(round, func() { few.visit(page.path) }, func() { many.visit(page.path) })
			}
			if err := cmp.Or(many.err, few.err); err != nil {
				r.Errors = append(r.Errors, err.Error())
				continue
			}
			line := row{
				Name: "GET " + page.path, Unit: seconds, Value: many.times.seconds(),
				Floor: few.times.seconds(), FloorName: fmt.Sprintf("with %d deployments", f.fleetBundles),
			}
			if page.overview {
				line.Goal = new(3.0)
			}
			r.Rows, largest = append(r.Rows, line), max(largest, many.size)
			r.note("%s grows from %d to %d bytes.", page.path, few.size, many.size)
		}
	})
	r.limit("The largest reply", kibibytes, float64(largest)/1024, replyLimit)
	f.describe(r)
}

// visits are the requests for one page of one installation.
type visits struct {
	*installation
	times samples
	size  int
	err   error
}

func (v *visits) visit(path string) {
	start := time.Now()
	body, err := v.get("http://" + v.receiver.api + path)
	v.times, v.size, v.err = append(v.times, time.Since(start)), len(body), err
}
