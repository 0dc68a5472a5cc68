package main

func oneBundle(s *stage) {
	s.measure("one-push", "One plain bundle: webhook to object changed", func(r *result) {
		shop, cluster := s.newShop(smallBundles(0, 1, s.newValue()), 1)
		p := shop.pushRounds(r, cluster, 1, s.rounds)
		s.onePush = median(p.times)
		r.compare("Webhook to object changed", seconds, p.times.seconds(), p.floors.seconds(), "one git fetch and one apply", 3)
		r.note("Pushboat: %s. Floor: %s, of which the fetch takes %s.", p.times, p.floors, seconds.format(p.fetches.seconds()))
	})
}
