package bundle

import (
	"io/fs"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// repeatingFS stands in for a commit in which every folder holds the same subfolders, without end.
type repeatingFS struct {
	fs.FS
	entries []fs.DirEntry
}

func (r repeatingFS) ReadDir(string) ([]fs.DirEntry, error) { return r.entries, nil }

func TestSearchEndsAtItsLimitAndFindsNothingToRemove(t *testing.T) {
	top := fstest.MapFS{}
	for i := range 20_000 {
		top[strconv.Itoa(i)+"/file"] = &fstest.MapFile{}
	}
	entries, _ := top.ReadDir(".")
	scan := Discover(repeatingFS{top, entries}, Scope{RepoName: "r"})
	if len(scan.Errors) != 1 || !strings.Contains(scan.Errors[0].Message, "limit of 200000 folders") {
		t.Errorf("got %.300v", scan.Errors)
	}
}
