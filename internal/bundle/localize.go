package bundle

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
)

// Limits on the remote references of one kustomization, with those of its bases.
const (
	MaxRemotes     = 100
	MaxRemoteDepth = 8
)

// downloadsDir lies beside each kustomization that had remote references, since Kustomize reads no file above it.
const downloadsDir = ".pushboat-remote"

// IsDownloaded reports whether Localize has added a file.
func IsDownloaded(name string) bool { return strings.Contains("/"+name, "/"+downloadsDir+"/") }

// DescribeDownloaded names a file that Localize has added, and its remote as copyDir spells that.
func DescribeDownloaded(name string) string {
	inCopy := name[strings.LastIndex(name, downloadsDir+"/")+len(downloadsDir+"/"):]
	dir, file, _ := strings.Cut(inCopy, "/")
	return file + " of the remote " + copySuffix.ReplaceAllString(dir, "")
}

var copySuffix = regexp.MustCompile(`_*-[0-9a-f]+$`)

// Fetch downloads a remote reference.
type Fetch func(Remote) (Fetched, error)

// Fetched is either a file or a base.
type Fetched struct {
	// File has passed RemoteFile.Check.
	File []byte
	// Base is what ReadBase returned, and Next downloads what those files name.
	Base Files
	Next Fetch
}

// Localize returns a bundle's files with all that the kustomization in dir names elsewhere. Each remote
// reference is replaced by the path of its copy, so the result builds as if it were all in the repository.
// The error is a Problem at the reference, and wraps any error of fetch. meter may be nil.
func Localize(files Files, dir string, fetch Fetch, meter *memory.Meter) (Files, error) {
	total := &localized{meter: meter}
	all, err := localizer{fetch: fetch, total: total}.localize(files, dir)
	if err != nil && total.failure != nil {
		return nil, fetchError{manifest.AsProblem(dir, err), total.failure}
	}
	return all, err
}

// ReadBase returns the files that the kustomization in dir needs from its repository, which it cannot leave. meter may be nil.
func ReadBase(repository fs.FS, dir string, meter *memory.Meter) (Files, error) {
	c := &collector{tree: tree{repository, meter}, dir: dir, files: Files{}}
	isDir, err := c.isDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the repository has no folder %s", dir)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", dir, err)
	case !isDir:
		return nil, fmt.Errorf("%s is a file, and a git address must name a folder: give the file's own HTTPS URL instead", dir)
	}
	w := newKustomizeWalk(c, dir, false)
	w.meter = meter
	w.onRemote = func(*referrer, Remote) (string, error) { return "", nil }
	if err := w.run(dir); err != nil {
		return nil, err
	}
	return c.files, nil
}

type fetchError struct {
	problem Problem
	cause   error
}

func (e fetchError) Error() string   { return e.problem.Error() }
func (e fetchError) Unwrap() []error { return []error{e.problem, e.cause} }

// localizer works on one repository. A base gets its own, so that its paths cannot reach the files of another.
type localizer struct {
	fetch Fetch
	// bases are those that led to this repository.
	bases []string
	total *localized
}

// localized is what one call of Localize has met so far.
type localized struct {
	remotes, files, size int
	failure              error
	meter                *memory.Meter
}

func (l localizer) localize(files Files, dir string) (Files, error) {
	all := fileSource{maps.Clone(files), files.Dirs()}
	w := newKustomizeWalk(all, dir, true)
	w.meter = l.total.meter
	type use struct{ dir, remote string }
	copies := map[use]string{}
	w.onRemote = func(from *referrer, r Remote) (string, error) {
		key := use{from.dir, r.key()}
		if ref, done := copies[key]; done {
			return ref, nil
		}
		ref, downloaded, err := l.download(r)
		all.add(from.dir, downloaded)
		w.visited[path.Join(from.dir, ref)] = true // A base has been through its own walk.
		copies[key] = ref
		return ref, err
	}
	if err := w.run(dir); err != nil {
		return nil, err
	}
	maps.Copy(all.files, w.rewritten)
	return all.files, nil
}

func (r Remote) key() string {
	if r.File != nil {
		return string(r.File.Use) + " " + r.File.URL.String()
	}
	return r.Base.String()
}

// download returns the reference that replaces r, and the files that it needs, by their paths from the kustomization.
func (l localizer) download(r Remote) (ref string, _ Files, _ error) {
	l.total.remotes++
	switch {
	case l.total.remotes > MaxRemotes:
		return "", nil, fmt.Errorf("there are more than the limit of %d remote references", MaxRemotes)
	case r.Base != nil && slices.Contains(l.bases, r.Base.String()):
		return "", nil, errors.New("remote bases form a cycle")
	case len(l.bases) == MaxRemoteDepth:
		return "", nil, fmt.Errorf("remote references are nested deeper than the limit of %d", MaxRemoteDepth)
	}
	got, err := l.fetch(r)
	if err != nil {
		l.total.failure = err
		return "", nil, errors.New(err.Error()) // A Problem in it is not placed in this repository.
	}
	if got.Base == nil {
		u := r.File.URL
		// The file keeps its name, which a generator takes for the key.
		name := path.Join(copyDir(u.Host+path.Dir(u.Path), u.Scheme+u.Host+u.RequestURI()), plainName(r.File.Name()))
		files := Files{name: got.File}
		return "./" + name, files, l.total.add(files)
	}
	if err := l.total.add(got.Base); err != nil {
		return "", nil, err
	}
	inner := localizer{fetch: got.Next, bases: append(slices.Clip(l.bases), r.Base.String()), total: l.total}
	base, err := inner.localize(got.Base, r.Base.Dir)
	if err != nil {
		return "", nil, errors.New(err.Error()) // Likewise.
	}
	root := copyDir(r.Base.Repository(), r.Base.String())
	files := Files{}
	for name, data := range base {
		files[path.Join(root, name)] = data
	}
	return "./" + path.Join(root, r.Base.Dir), files, nil
}

func (t *localized) add(files Files) error {
	t.files += len(files)
	for _, data := range files {
		t.size += len(data)
	}
	if t.size > MaxBundleSize || t.files > MaxFiles {
		return fmt.Errorf("the remote references come to more than the limit of %d MiB or %d files", MaxBundleSize>>20, MaxFiles)
	}
	return nil
}

// copyDir names the folder for a copy. Kustomize's errors show it, so it starts with the address. It must not
// depend on the remote's commit, or a commit that changes nothing that is used would change the digest.
func copyDir(address, identity string) string {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%s/%.80s-%x", downloadsDir, plainName(address), sum[:6])
}

// Kustomize refuses a folder with two dots in its name.
var oddCharacters = regexp.MustCompile(`[^\w.-]+|\.\.+`)

func plainName(name string) string { return oddCharacters.ReplaceAllString(name, "_") }
