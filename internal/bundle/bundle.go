// Package bundle finds the deployable folders in a repository and reads their
// fleet.yaml files. It does no I/O but through the file tree that it is given.
package bundle

import (
	"sort"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
)

// Scope says where to look for bundles.
type Scope struct {
	// RepoName is the GitRepo's name, with which generated bundle names start.
	RepoName string `json:"repoName"`
	// Paths are globs for folders to search. None, "" and "/" mean the root.
	Paths []string `json:"paths,omitempty"`
	// Bundles, when not empty, replaces Paths.
	Bundles []Entry `json:"bundles,omitempty"`
}

// Entry names one bundle outright.
type Entry struct {
	// Base is the bundle's folder.
	Base string `json:"base,omitempty"`
	// Options is a file in fleet.yaml's format, relative to Base.
	Options string `json:"options,omitempty"`
}

// Scan is what Discover found.
type Scan struct {
	// Bundles are sorted by name, and include the broken ones.
	Bundles []Bundle `json:"bundles,omitempty"`
	// Errors say why a name may be missing from Bundles. Only when there are
	// none does a bundle's absence mean that the repository lacks it.
	Errors []Problem `json:"errors,omitempty"`
}

// Find returns the first bundle of that name, or nil.
func (s Scan) Find(name string) *Bundle {
	i, found := sort.Find(len(s.Bundles), func(i int) int { return strings.Compare(name, s.Bundles[i].Name) })
	if !found {
		return nil
	}
	return &s.Bundles[i]
}

// Bundle is one deployable folder. Nothing in it depends on the commit.
type Bundle struct {
	Name string `json:"name"`
	// Dir is the folder's path from the repository's root, which is ".".
	Dir    string `json:"dir"`
	Config Config `json:"config,omitzero"`
	// Content is the hex SHA-256 of Files. A sound bundle's options file is
	// not among them: it counts through Config.
	Content string `json:"content"`
	Files   Files  `json:"-"`
	// Unvendored lists the local charts that lack remote dependencies.
	Unvendored []string `json:"unvendored,omitempty"`
	// RemoteKustomizations lists the folders of the kustomizations that have remote references.
	RemoteKustomizations []string `json:"remoteKustomizations,omitempty"`
	// Errors make the bundle broken: it must be neither deployed nor removed.
	Errors   []Problem `json:"errors,omitempty"`
	Warnings []Problem `json:"warnings,omitempty"`
	// Text is the bundle as JSON. Later steps compare it to tell that the bundle has not
	// changed. It is empty for a bundle that Rediscover could not cache.
	Text string `json:"-"`
}

// valuesCopies is how often a worker holds a bundle's Helm values: as they are, and as JSON in the scan and its cache.
const valuesCopies = 3

// Size is about how many bytes of memory the bundle takes.
func (b *Bundle) Size() int64 {
	size := 2<<10 + b.Files.Size()
	for _, o := range b.Config.blocks() {
		size += valuesCopies * manifest.Size(o.Helm.Values)
	}
	return size
}

// Problem is an error or a warning, with its file and line where known.
type Problem = manifest.Problem
