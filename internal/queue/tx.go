package queue

import (
	"strconv"
	"time"
)

// Tx is a list of writes that happen together or not at all. The zero value is
// empty and ready for use.
type Tx struct {
	steps []string // each step is its length, then its words
	count int
	met   map[string]bool
}

// Len counts the steps.
func (tx *Tx) Len() int { return tx.count }

// First reports whether this is the first time that it is asked about name, for a write that is needed only once.
func (tx *Tx) First(name string) bool {
	if tx.met[name] {
		return false
	}
	if tx.met == nil {
		tx.met = map[string]bool{}
	}
	tx.met[name] = true
	return true
}

func (tx *Tx) step(op string, words ...string) {
	tx.count++
	tx.steps = append(tx.steps, strconv.Itoa(len(words)+1), op)
	tx.steps = append(tx.steps, words...)
}

// Do runs a Redis command of at most a few thousand words. Redis does not roll
// back: if it rejects the command, as for a key of the wrong type, the steps
// before it stay.
func (tx *Tx) Do(command ...string) { tx.step("do", command...) }

// A Change is a write to a field of a hash whose readers keep copies. All but Field and Stamp are keys.
type Change struct {
	Hash, Field string
	// Stamp takes the place of the one that the hash Stamps has for Hash. The stream Log gets both, with Field.
	Stamp, Stamps, Log string
}

// LogChange notes a change that an earlier step has made. The log stays about as long as its hash.
func (tx *Tx) LogChange(c Change) { tx.step("log", c.Hash, c.Field, c.Stamp, c.Stamps, c.Log) }

// Add queues key now.
func (tx *Tx) Add(lane Lane, key string) { tx.step("add", string(lane), key) }

// AddWithin queues key after the delay, unless it is already due sooner. A run
// that starts earlier cancels the due time: each run decides on its next.
func (tx *Tx) AddWithin(lane Lane, key string, delay time.Duration) {
	tx.step("within", string(lane), key, millis(delay))
}

// Revive queues key if it has no job and no due time.
func (tx *Tx) Revive(lane Lane, key string) { tx.step("revive", string(lane), key, "0") }

// CancelDue forgets when key is next due.
func (tx *Tx) CancelDue(key string) { tx.step("cancel", key) }

// Settle stores the value that key's run found, against which Announce tells
// repeats. Empty means that the run failed, and nothing counts as a repeat.
func (tx *Tx) Settle(key, value string) { tx.step("settle", key, value) }
