package queue

import (
	"fmt"
	"sync"
	"testing"
)

func TestSharedAnnouncementsEachGetTheirOwnAnswerAndWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, q rig) {
		const senders = 60
		_, err := q.Announce(t.Context(), []Hint{{Key: "old", Value: "A"}})
		must(t, err)
		var all sync.WaitGroup
		for i := range senders {
			all.Go(func() {
				hints := []Hint{{Key: "old", Value: "A"}, {Key: fmt.Sprint("new", i), Value: "A"}}[i%2:]
				for j := range hints {
					hints[j].Always.Do("INCR", Prefix+"always")
					hints[j].IfNews.Do("INCR", Prefix+"news")
				}
				if news, err := q.Announce(t.Context(), hints); err != nil || fmt.Sprint(news) != fmt.Sprint([]bool{false, true}[i%2:]) {
					t.Errorf("sender %d got %v, %v", i, news, err)
				}
			})
		}
		all.Wait()
		if counts := fmt.Sprint(q.rdb.MGet(t.Context(), Prefix+"always", Prefix+"news").Val()); counts != "[90 60]" {
			t.Errorf("the writes were made %s times, want [90 60]", counts)
		}
	})
}
