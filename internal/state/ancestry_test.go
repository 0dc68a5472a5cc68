package state

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAFullAncestryIsSmallAndFoundByAnyPrefix(t *testing.T) {
	t.Parallel()
	rdb := testenv.Redis(t).Client()
	store, shop := New(rdb), model.Name{Namespace: "ns", Name: "shop"}
	id := func(i int) string { return fmt.Sprintf("%.20x", sha256.Sum256(fmt.Append(nil, i))) }
	inSubject := strings.Repeat("f", 40)
	var commits []model.Commit
	for i := range 5000 {
		commits = append(commits, model.Commit{ID: id(i), Parents: []string{id(i + 1)}, Subject: "Revert " + inSubject + "\n for now"})
	}
	var tx queue.Tx
	PutAncestry(&tx, shop, model.NewAncestry(commits...).Trim(id(0)))
	if err := queue.New(rdb).Commit(t.Context(), &tx); err != nil {
		t.Fatal(err)
	}
	size := rdb.StrLen(t.Context(), key(ancestryKind, shop)).Val()
	if t.Log(size, "bytes"); size > 80<<10 {
		t.Error("it is too large")
	}

	last := id(model.MaxAncestors - 1)
	read, err := store.Ancestry(t.Context(), shop)
	if err != nil || !read.Descendants(last)[id(0)] || read.HasParentsOf(read.Get(last)) || read.Get(id(1)).Subject != commits[1].Subject {
		t.Errorf("it reads back as %v, ending in %v (%v)", read.Get(id(1)), read.Get(last), err)
	}
	only := func(id string) []KnownCommit { return []KnownCommit{{Repo: shop, ID: id, OnlyAncestor: true}} }
	for prefix, want := range map[string][]KnownCommit{id(0): only(id(0)), last[:7]: only(last), last[1:9]: nil, id(model.MaxAncestors): nil, inSubject[:9]: nil} {
		if found, err := store.FindCommits(t.Context(), []model.Name{shop}, prefix); err != nil || !slices.Equal(found, want) {
			t.Errorf("%s: found %v (%v)", prefix, found, err)
		}
	}
}
