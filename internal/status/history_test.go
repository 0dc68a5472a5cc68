package status

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

func TestTimelines(t *testing.T) {
	for name, c := range map[string]struct {
		events string
		want   []string
	}{
		"one that was ready is not superseded": {
			"A:polled A:fetched A:applied A:ready B:announced B:hinted B:fetched",
			[]string{"B announced fetched", "A polled fetched applied ready"},
		},
		"a failed one is": {
			"A:polled A:failed B:polled B:ready",
			[]string{"B polled ready", "A polled failed superseded"},
		},
		"so is one that was only announced": {
			"A:hinted B:hinted B:announced B:fetched",
			[]string{"B announced fetched", "A announced superseded"},
		},
		"a stray webhook supersedes nothing": {
			"A:polled A:fetched X:hinted X:hinted",
			[]string{"X announced", "A polled fetched"},
		},
		"a force push back starts anew": {
			"A:polled A:ready B:polled A:hinted A:announced A:fetched",
			[]string{"A announced fetched", "B polled superseded", "A polled ready"},
		},
		"controls are no part of a commit": {
			"A:polled :paused A:halted A:approved :resumed A:ready :synced A:pinned",
			[]string{"A polled halted approved ready"},
		},
		"a pin starts anew, and what it holds supersedes nothing": {
			"A:polled A:ready B:polled B:failed A:pinned A:restored C:hinted C:held D:held D:hinted",
			[]string{"D held", "C announced held", "A restored", "B polled failed superseded", "A polled ready"},
		},
		"a resume lets the newest held commit go": {
			"A:restored A:ready C:held D:held :resumed D:polled D:ready",
			[]string{"D polled ready", "D held", "C held superseded", "A restored ready"},
		},
		"a trimmed start drops the rest": {"A:applied A:ready B:polled", []string{"B polled"}},
	} {
		t.Run(name, func(t *testing.T) {
			var events []model.Event
			for i, word := range strings.Fields(c.events) {
				commit, step, _ := strings.Cut(word, ":")
				events = append(events, model.Event{Time: time.Unix(int64(i), 0), Commit: commit, Step: model.Step(step)})
			}
			var got []string
			for _, timeline := range Timelines(events) {
				text := timeline.Commit
				for _, e := range timeline.Events {
					text += fmt.Sprint(" ", e.Step)
				}
				got = append(got, text)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
