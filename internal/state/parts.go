package state

import (
	"context"
	"encoding/json"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// PutPart stores a part of a digest under its hash.
func PutPart(tx *queue.Tx, repo model.Name, hash string, part []byte) {
	tx.Do("HSET", key(partsKind, repo), hash, string(part))
}

// DeletePart forgets a part of a digest.
func DeletePart(tx *queue.Tx, repo model.Name, hash string) {
	tx.Do("HDEL", key(partsKind, repo), hash)
}

// Part decodes a part of a digest, and reports whether it was there and whole.
func Part[T any](ctx context.Context, s *Store, repo model.Name, hash string) (part T, ok bool, err error) {
	text, err := s.rdb.HGet(ctx, key(partsKind, repo), hash).Result()
	part, ok = decodePart[T](text, hash)
	return part, ok, failure(err)
}

func decodePart[T any](text, hash string) (T, bool) {
	part, ok := decode[T](text)
	return part, ok && model.Hash(json.RawMessage(text)) == hash
}

// Parts is Part for several parts, and leaves out those that are lost. It also returns the hashes of the stored contents.
func Parts[T any](ctx context.Context, s *Store, repo model.Name, hashes []string) (parts map[string]T, contents sets.Set[string], err error) {
	var texts *redis.SliceCmd
	var stored *redis.StringSliceCmd
	err = s.together(ctx, func(p redis.Pipeliner) {
		texts = p.HMGet(ctx, key(partsKind, repo), hashes...)
		stored = p.HKeys(ctx, key(contentsKind, repo))
	})
	parts = map[string]T{}
	for i, value := range texts.Val() {
		text, _ := value.(string)
		if part, ok := decodePart[T](text, hashes[i]); ok {
			parts[hashes[i]] = part
		}
	}
	return parts, sets.New(stored.Val()...), err
}
