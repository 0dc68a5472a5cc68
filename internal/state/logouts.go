package state

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/pushboat/pushboat/internal/queue"
)

// logoutTTL outlasts the longest rest of a live page's stream.
const logoutTTL = 5 * time.Minute

func logoutKey(login string) string { return queue.Prefix + "logout:" + login }

// NoteLogout tells every receiver that one of the dashboard's logins has ended.
func (s *Store) NoteLogout(ctx context.Context, login string) error {
	return failure(s.rdb.Set(ctx, logoutKey(login), rand.Text(), logoutTTL).Err())
}

// LastLogout returns a value that differs with each NoteLogout, or "" if there has been none lately.
func (s *Store) LastLogout(ctx context.Context, login string) (string, error) {
	mark, err := s.rdb.Get(ctx, logoutKey(login)).Result()
	return mark, failure(err)
}
