package state

import (
	"context"
	"encoding/json"

	"github.com/redis/go-redis/v9"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
)

// PutSpec stores a part of a digest under its hash.
func PutSpec(tx *queue.Tx, repo model.Name, hash string, spec []byte) {
	tx.Do("HSET", key(specsKind, repo), hash, string(spec))
}

// DeleteSpec forgets a part of a digest.
func DeleteSpec(tx *queue.Tx, repo model.Name, hash string) {
	tx.Do("HDEL", key(specsKind, repo), hash)
}

// Spec decodes a part of a digest, and reports whether it was there and whole.
func Spec[T any](ctx context.Context, s *Store, repo model.Name, hash string) (spec T, ok bool, err error) {
	text, err := s.rdb.HGet(ctx, key(specsKind, repo), hash).Result()
	spec, ok = decodePart[T](text, hash)
	return spec, ok, failure(err)
}

func decodePart[T any](text, hash string) (T, bool) {
	part, ok := decode[T](text)
	return part, ok && model.Hash(json.RawMessage(text)) == hash
}

// Specs is Spec for several parts, and leaves out those that are lost. It also returns the hashes of the stored contents.
func Specs[T any](ctx context.Context, s *Store, repo model.Name, hashes []string) (specs map[string]T, contents map[string]bool, err error) {
	var texts *redis.SliceCmd
	var stored *redis.StringSliceCmd
	err = s.together(ctx, func(p redis.Pipeliner) {
		texts = p.HMGet(ctx, key(specsKind, repo), hashes...)
		stored = p.HKeys(ctx, key(contentsKind, repo))
	})
	specs, contents = map[string]T{}, map[string]bool{}
	for i, value := range texts.Val() {
		text, _ := value.(string)
		if spec, ok := decodePart[T](text, hashes[i]); ok {
			specs[hashes[i]] = spec
		}
	}
	for _, hash := range stored.Val() {
		contents[hash] = true
	}
	return specs, contents, err
}
