package main

import (
	"fmt"
	"time"
)

func (d *distantServer) install(r *result) {
	for _, format := range formats {
		app := d.newApp("large", d.objects, format.isChart)
		var own, floor journeys
		for run := 0; len(own) < d.runs; run++ {
			if run == d.runs+spareRounds {
				d.t.Fatalf("%d of %d runs met a periodic check, so requests could not be counted", run-len(own), run)
			}
			if j, counts := d.installOnce(r, app, fmt.Sprint(format.name, " run ", run+1)); counts {
				own = append(own, j)
			}
			twin, _ := d.newFarPlace()
			floor = append(floor, d.travel(func() time.Duration { return d.applyAll(twin, d.rendered(twin, app)) }))
		}
		r.limit(format.name+": round trips in a row", number, median(own.inRow()), 20)
		r.contrast(format.name+": the same, beside the floor", number, median(own.inRow()), median(floor.inRow()), "bare parallel apply")
		r.contrast(format.name+": requests", number, median(own.requests()), median(floor.requests()), "bare parallel apply")
		r.contrast(format.name+": webhook to Ready", seconds, own.times().seconds(), floor.times().seconds(), "bare parallel apply")
		r.note("%s: %v round trips in a row.", format.name, own.inRow())
	}
	r.note("Figures are medians. Each run has new workers, a new Redis and a new namespace. The floor has %d applies at once.", floorParallel)
	d.describe(r)
}

func (d *distantServer) installOnce(r *result, app application, name string) (j journey, counts bool) {
	shop := d.newDistantShop()
	defer shop.stop()
	m := shop.meter(r, name)
	defer m.close()
	return shop.push(m, app)
}
