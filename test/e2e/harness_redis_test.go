package e2e

import (
	"fmt"
)

const storedPrefix = "{pushboat}:v1:"

// awaitNoJobs waits until no job waits or runs.
func (e *env) awaitNoJobs() {
	e.t.Helper()
	rdb := e.Redis.Client()
	e.Eventually(func() error {
		jobs, err := rdb.HKeys(e.t.Context(), storedPrefix+"queue:jobs").Result()
		if len(jobs) > 0 {
			return fmt.Errorf("jobs are left: %v", jobs)
		}
		return err
	})
}

// loseRedis empties Redis, which stays up.
func (e *env) loseRedis() {
	e.t.Helper()
	must(e.t, e.Redis.Client().FlushAll(e.t.Context()).Err())
}
