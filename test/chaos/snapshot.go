package main

import (
	"fmt"
	"slices"
	"time"
)

// snapshot is a state of Redis that has been restored.
type snapshot struct {
	taken    span
	restored time.Time
}

// backup is a saved state of Redis.
type backup struct {
	data []byte
	// taken has the time of the SAVE, and of those whose restored data it may hold.
	taken []span
	tips  int // how many there were
}

func (s *storm) saveRedis() {
	from := time.Now()
	s.backup = backup{data: s.redis.Snapshot(), tips: len(s.history)}
	s.backup.taken = []span{{from, time.Now()}}
	for _, earlier := range s.oracle.amnesia.snapshots {
		if !slices.Contains(s.backup.taken, earlier.taken) {
			s.backup.taken = append(s.backup.taken, earlier.taken)
		}
	}
	s.journal.note("Redis is saved")
}

func (s *storm) restoreRedis() {
	s.oracle.redisLosesData()
	for _, taken := range s.backup.taken {
		s.oracle.amnesia.snapshots = append(s.oracle.amnesia.snapshots, snapshot{taken, time.Now()})
	}
	s.redis.Restore(s.backup.data)
	s.keys = s.redis.Client()
}

// rewindRedis restores a backup that is some pushes old. Half the time git is
// down too, so that the old state is all that Redis and git have to offer.
func (s *storm) rewindRedis() string {
	age := len(s.history) - s.backup.tips
	if s.backup.data == nil || age < 2 || s.down(redisTarget) {
		return ""
	}
	what := fmt.Sprintf("%d pushes back", age)
	if s.random.IntN(2) == 0 && s.failGitFor(longestFault) != "" {
		what += ", and the git server fails"
	}
	s.restoreRedis()
	return what
}
