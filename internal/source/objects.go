package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pushboat/pushboat/internal/lru"
)

var emptyTree = plumbing.ComputeHash(plumbing.TreeObject, nil)

type objectReader interface {
	read(id plumbing.Hash) (plumbing.ObjectType, []byte, error)
}

// verified is an object whose id need not be computed again.
type verified struct {
	plumbing.MemoryObject
	id plumbing.Hash
}

func (v *verified) Hash() plumbing.Hash { return v.id }

func decode(from objectReader, id plumbing.Hash, into object.Object) error {
	kind, data, err := from.read(id)
	if err != nil {
		return err
	}
	encoded := verified{id: id}
	encoded.SetType(kind)
	if _, err := encoded.Write(data); err != nil {
		return err
	}
	if err := into.Decode(&encoded); err != nil {
		return fmt.Errorf("%s %s is malformed: %w", kind, id, err)
	}
	return nil
}

func readCommit(from objectReader, id plumbing.Hash) (*object.Commit, error) {
	var commit object.Commit
	return &commit, decode(from, id, &commit)
}

// A tree is a parsed folder. It never changes, and commits share it.
type tree struct {
	entries []object.TreeEntry // sorted by name, unlike in git
	// invalid is set if an entry has a name that git itself would not check out.
	invalid error
}

// readTree may answer from trees, so the caller must know that from holds id.
func readTree(from objectReader, trees *lru.Cache[plumbing.Hash, *tree], id plumbing.Hash) (*tree, error) {
	if t, ok := trees.Get(id); ok {
		return t, nil
	}
	var decoded object.Tree
	if err := decode(from, id, &decoded); err != nil {
		return nil, err
	}
	t := &tree{entries: decoded.Entries}
	slices.SortStableFunc(t.entries, func(a, b object.TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	cost := 256
	for i, entry := range t.entries {
		cost += 64 + len(entry.Name)
		switch {
		case !safeName(entry.Name):
			t.invalid = fmt.Errorf("the folder holds an entry named %q, which is not allowed", entry.Name)
		case i > 0 && entry.Name == t.entries[i-1].Name:
			t.invalid = fmt.Errorf("the folder holds two entries named %q", entry.Name)
		}
	}
	trees.Put(id, t, cost)
	return t, nil
}

func safeName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.EqualFold(name, ".git") && !strings.Contains(name, "/")
}

func (t *tree) find(name string) (object.TreeEntry, bool) {
	i, ok := slices.BinarySearchFunc(t.entries, name, func(e object.TreeEntry, name string) int { return strings.Compare(e.Name, name) })
	if !ok || !safeName(name) {
		return object.TreeEntry{}, false
	}
	return t.entries[i], true
}
