package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
)

// Discover finds and reads the bundles that scope asks for. A fault in one
// bundle is in its Errors. It is in the scan's Errors as well when it hides
// the bundle's name, as an unreadable fleet.yaml does.
func Discover(fsys fs.FS, scope Scope) Scan { return Reading{}.Discover(fsys, scope) }

// Limits on the search for bundles. A small commit can hold very many folders, by repeating one.
const (
	MaxSearchedFolders = 200_000
	MaxSearchedEntries = 5_000_000
)

// Reading says what becomes of bundles as they are read. Only Rediscover needs Stored, and the rest is optional.
type Reading struct {
	// Stored reports whether the files with this hash are stored.
	Stored func(content string) bool
	// Meter counts the memory that the bundle in hand takes. Its error breaks that bundle.
	Meter *memory.Meter
	// Keep gets each sound bundle once it is read, and may take its Files away. Its error breaks the bundle.
	// With Keep, a broken bundle has neither Files nor Helm values.
	Keep func(*Bundle) error
}

// Discover is the function of that name, with r.
func (r Reading) Discover(fsys fs.FS, scope Scope) Scan {
	s := scanner{tree: tree{fsys: fsys}, reading: r, repoName: scope.RepoName, madeBundle: map[Entry]bool{}}
	return s.run(scope)
}

// Rediscover is Discover for a file system whose files are Identified. It does not read
// a bundle again that last holds unchanged, and whose content is stored. Such a bundle has no Files.
func (r Reading) Rediscover(fsys fs.FS, scope Scope, last Cache) (Scan, Cache) {
	if last.repoName != scope.RepoName {
		last = Cache{}
	}
	n := len(last.bundles)
	s := scanner{
		tree: tree{fsys: fsys}, repoName: scope.RepoName, scan: Scan{Bundles: make([]Bundle, 0, n)}, madeBundle: make(map[Entry]bool, n),
		last: last, reading: r, ids: make(map[string][20]byte, n),
		next: &Cache{repoName: scope.RepoName, searches: make(map[string]cachedSearch, n), bundles: make(map[Entry]*cachedBundle, n)},
	}
	s.id(".") // The ids of subfolders are noted only once their parent's is.
	return s.run(scope), *s.next
}

func (s *scanner) run(scope Scope) Scan {
	switch {
	case len(scope.Bundles) > 0:
		for _, e := range scope.Bundles {
			s.scanEntry(e)
		}
	case len(scope.Paths) > 0:
		for _, pattern := range scope.Paths {
			s.scanPath(pattern)
		}
	default:
		s.scanPath(".")
	}
	if s.searchedTooMuch() {
		s.scan = Scan{}
		s.fail("", "the paths hold more than the limit of %d folders or %d files", MaxSearchedFolders, MaxSearchedEntries)
	}
	// A Bundle is too large to be passed to each comparison.
	bundles := s.scan.Bundles
	sort.SliceStable(bundles, func(i, j int) bool {
		return bundles[i].Name < bundles[j].Name || (bundles[i].Name == bundles[j].Name && bundles[i].Dir < bundles[j].Dir)
	})
	markCollisions(s.scan.Bundles)
	return s.scan
}

type scanner struct {
	tree
	reading  Reading
	repoName string
	scan     Scan
	// folders and entries count what has been searched.
	folders, entries int
	// madeBundle says, for each entry read so far, whether it made a bundle.
	madeBundle map[Entry]bool

	// The rest serves Rediscover. In Discover, next is nil.
	last Cache
	next *Cache
	// ids holds the content id of each folder met so far, unless its path has a symbolic link.
	ids map[string][20]byte
}

func (s *scanner) fail(file, format string, args ...any) {
	s.scan.Errors = append(s.scan.Errors, Problem{File: file, Message: fmt.Sprintf(format, args...)})
}

func (s *scanner) searchedTooMuch() bool {
	return s.folders > MaxSearchedFolders || s.entries > MaxSearchedEntries
}

func (s *scanner) count(entries []fs.DirEntry) {
	s.entries += len(entries)
	for _, e := range entries {
		if e.IsDir() {
			s.folders++
		}
	}
}

// fromRoot cleans a path of a GitRepo, where a leading slash means the root.
func fromRoot(name string) (string, error) { return Join(".", strings.TrimLeft(name, "/")) }

func (s *scanner) scanEntry(e Entry) {
	base, err := fromRoot(e.Base)
	if err != nil {
		s.fail("", "bundle base %v", err)
		return
	}
	isDir, err := s.isDir(base)
	if err != nil {
		s.fail("", "bundle base %q: %v", e.Base, err)
		return
	}
	if !isDir {
		s.fail("", "bundle base %q is not a folder", e.Base)
		return
	}
	added := s.add(Entry{Base: base, Options: e.Options})
	if !added {
		s.fail("", "bundle base %q holds no files to deploy", e.Base)
	}
}

func (s *scanner) scanPath(pattern string) {
	errorsBefore := len(s.scan.Errors)
	dirs, err := s.glob(pattern)
	if err != nil {
		s.fail("", "path %q: %v", pattern, err)
	}
	found := false
	for _, dir := range dirs {
		target := dir
		if _, direct := s.ids[dir]; !direct {
			if target, _, err = s.resolve(dir); err != nil {
				s.fail(dir, "%v", err)
				continue
			}
		}
		bundles, looseYAML := s.search(dir, target)
		if looseYAML {
			bundles = append(slices.Clip(bundles), dir)
		}
		for _, base := range bundles {
			added := s.add(Entry{Base: base})
			found = found || added
		}
	}
	switch {
	case found || len(s.scan.Errors) > errorsBefore:
	case len(dirs) == 0:
		s.fail("", "path %q matches no folder in the repository", pattern)
	default:
		s.fail("", "path %q holds no bundle: there is no YAML to deploy in it", pattern)
	}
}

// glob returns the folders that match. Unlike fs.Glob, it reports read errors.
func (s *scanner) glob(pattern string) ([]string, error) {
	pattern, err := fromRoot(pattern)
	if err != nil {
		return nil, errLeavesRepository
	}
	dirs := []string{"."}
	if pattern == "." {
		return dirs, nil
	}
	for step := range strings.SplitSeq(pattern, "/") {
		if _, err := path.Match(step, ""); err != nil {
			return nil, err
		}
		var matches []string
		for _, dir := range dirs {
			matches = append(matches, s.subfolders(dir, step)...)
		}
		dirs = matches
	}
	return dirs, nil
}

func (s *scanner) subfolders(dir, pattern string) (matches []string) {
	if s.searchedTooMuch() {
		return nil
	}
	entries, err := s.readDir(dir)
	if err != nil {
		s.fail(dir, "cannot read the folder: %v", err)
	}
	s.count(entries)
	for _, e := range entries {
		if ok, _ := path.Match(pattern, e.Name()); !ok || e.Name() == ".git" || e.Type().IsRegular() {
			continue
		}
		name := s.identify(dir, e)
		if _, direct := s.ids[name]; direct {
			matches = append(matches, name)
		} else if isDir, err := s.isDir(name); err != nil {
			s.fail(name, "%v", err)
		} else if isDir {
			matches = append(matches, name)
		}
	}
	return matches
}

func (t tree) readDir(dir string) ([]fs.DirEntry, error) {
	target, _, err := t.resolve(dir)
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(t.fsys, target)
	return entries, cause(err)
}

// search returns the folders from dir down that have a fleet.yaml, and whether
// any YAML file lies outside them. target is dir with links followed.
func (s *scanner) search(dir, target string) (bundles []string, looseYAML bool) {
	id, direct := s.ids[dir]
	found, known := s.last.searches[dir]
	errorsBefore := len(s.scan.Errors)
	if !direct || !known || found.id != id {
		found.id = id
		found.bundles, found.looseYAML = s.descend(dir, target)
	}
	if direct && len(s.scan.Errors) == errorsBefore && !s.searchedTooMuch() {
		s.next.searches[dir] = found
		s.next.Size += 150
	}
	return found.bundles, found.looseYAML
}

func (s *scanner) descend(dir, target string) (bundles []string, looseYAML bool) {
	if s.searchedTooMuch() {
		return nil, false
	}
	entries, err := fs.ReadDir(s.fsys, target)
	if err != nil {
		s.fail(dir, "cannot read the folder: %v", cause(err))
	}
	s.count(entries)
	for _, e := range entries {
		switch ext := path.Ext(e.Name()); {
		case e.Name() == ".git":
		case e.IsDir():
			nested, loose := s.search(s.identify(dir, e), path.Join(target, e.Name()))
			bundles = append(bundles, nested...)
			looseYAML = looseYAML || loose
		case ext == ".yaml" || ext == ".yml":
			looseYAML = true
		}
	}
	if optionsFileIn(entries) != "" {
		return append(bundles, dir), false
	}
	return bundles, looseYAML
}

// add reads a bundle, once, and reports whether there is one.
func (s *scanner) add(e Entry) bool {
	if made, done := s.madeBundle[e]; done || s.searchedTooMuch() {
		return made
	}
	if cached := s.unchanged(e); cached != nil {
		s.next.add(e, cached)
		s.scan.Bundles = append(s.scan.Bundles, cached.bundle)
		s.madeBundle[e] = true
		return true
	}
	w := &recordingFS{FS: s.fsys, dir: e.Base}
	s.reading.Meter.Reset()
	reader := scanner{tree: tree{s.fsys, s.reading.Meter}, repoName: s.repoName}
	if s.next != nil {
		reader.fsys = w
	}
	b, nameKnown, remote := reader.read(e)
	if !nameKnown {
		first := b.Errors[0]
		first.Message += " (the bundle's name is unknown until this is fixed)"
		s.scan.Errors = append(s.scan.Errors, first)
	}
	s.madeBundle[e] = len(b.Files) > 0 || len(b.Errors) > 0 || remote
	if s.madeBundle[e] {
		s.reading.keep(&b)
		s.cache(e, &b, w)
		s.scan.Bundles = append(s.scan.Bundles, b)
	}
	return s.madeBundle[e]
}

func (r Reading) keep(b *Bundle) {
	if r.Keep == nil {
		return
	}
	if len(b.Errors) == 0 {
		if err := r.Keep(b); err != nil {
			b.Errors = []Problem{{File: b.Dir, Message: "with the other bundles that are new, " + err.Error()}}
		}
	}
	if len(b.Errors) > 0 {
		b.Files = nil
		for _, o := range b.Config.blocks() {
			o.Helm.Values, o.Helm.EncryptedFiles = nil, nil
		}
	}
}

// read also reports whether a chart is downloaded, which needs no files.
func (s *scanner) read(e Entry) (b Bundle, nameKnown, remote bool) {
	options := s.readOptions(e)
	c := collector{tree: s.tree, dir: e.Base, options: options, files: Files{}, valuesFiles: map[string]bool{}, unreadable: map[string]bool{}}
	c.unpacked.Meter = s.meter
	c.collect()
	if err := s.meter.Err(); err != nil && len(c.errors) == 0 { // It has struck a file whose faults do not count.
		c.fail(e.Base, err)
	}
	b = Bundle{
		Name:                 cmp.Or(options.config.Name, generatedName(s.repoName, e)),
		Dir:                  e.Base,
		Config:               options.config,
		Files:                c.files,
		Unvendored:           c.unvendored,
		RemoteKustomizations: c.remoteKustomizations,
		Errors:               slices.Concat(options.errors, c.errors),
		Warnings:             slices.Concat(options.warnings, c.warnings),
	}
	// With nothing to deploy there would be no bundle, and its release would be removed.
	if len(b.Errors)+len(b.Files) == 0 && !c.remote && options.mistypedSource != nil {
		b.Errors = []Problem{*options.mistypedSource}
		b.Errors[0].Message += ". As it stands, the bundle has nothing to deploy"
	}
	if len(b.Errors) > 0 && options.data != nil {
		b.Files[options.file] = options.data
	}
	b.Content = b.Files.Hash()
	return b, !options.nameUnknown, c.remote
}

func (s *scanner) readOptions(e Entry) *optionsFile {
	unreadable := func(file string, err error) *optionsFile {
		return &optionsFile{file: file, nameUnknown: true, errors: []Problem{{File: file, Message: err.Error()}}}
	}
	name := e.Options
	if name == "" {
		entries, err := s.readDir(e.Base)
		if err != nil {
			return unreadable(e.Base, fmt.Errorf("cannot read the folder: %w", err))
		}
		name = optionsFileIn(entries)
		if name == "" {
			return &optionsFile{}
		}
	}
	file, err := Join(e.Base, strings.TrimLeft(name, "/"))
	if err != nil {
		return unreadable(e.Base, fmt.Errorf("options file %w", err))
	}
	data, err := s.readFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("the options file does not exist")
	}
	if err == nil {
		err = s.meter.Add(manifest.ParseCost(data))
	}
	if err != nil {
		return unreadable(file, err)
	}
	return parseOptions(file, data)
}

// markCollisions breaks the bundles that share a name. They are sorted by it.
func markCollisions(bundles []Bundle) {
	for i := range bundles {
		b := &bundles[i]
		for _, j := range []int{i - 1, i + 1} {
			if j >= 0 && j < len(bundles) && bundles[j].Name == b.Name {
				b.Text = ""
				b.Errors = append(b.Errors, Problem{File: b.Dir, Message: fmt.Sprintf(
					"the bundle in %s is also named %q; give one of them another name in its fleet.yaml", bundles[j].Dir, b.Name)})
				break
			}
		}
	}
}
