package kube

import "sync"

// spareRequests is how many requests a cluster's jobs may make at once, between them, beyond
// the few that each may always make. So a large bundle is quick, and many do not flood the cluster.
const spareRequests = 56

type spares struct {
	mu   sync.Mutex
	lent int
}

// BorrowRequests lets a job make up to n more requests at once, until it calls giveBack. It never waits, and may grant none.
func (c *Client) BorrowRequests(n int) (granted int, giveBack func()) {
	c.spares.mu.Lock()
	defer c.spares.mu.Unlock()
	granted = max(min(n, spareRequests-c.spares.lent), 0)
	c.spares.lent += granted
	return granted, func() {
		c.spares.mu.Lock()
		defer c.spares.mu.Unlock()
		c.spares.lent -= granted
	}
}
