package chartrepo

import (
	"context"
	"crypto/md5"  //nolint:gosec // A checksum that the author of fleet.yaml chose.
	"crypto/sha1" //nolint:gosec // Likewise.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
)

var (
	hashes       = map[string]func() hash.Hash{"md5": md5.New, "sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}
	archiveKinds = []string{"", "true", "false", "tgz", "tar.gz", "tar", "tbz2", "tar.bz2", "zip"}
)

// archiveChart is an archive at a URL. Its ids are checksums, as type:hex.
type archiveChart struct {
	site
	subdir, checksum string
}

func (c *call) archiveChart(address string) (chartOrigin, error) {
	address = strings.TrimPrefix(strings.TrimPrefix(address, "https::"), "http::")
	address, subdir := cutSubdir(address)
	u, err := parseURL(address, "https", "http")
	if err != nil {
		return nil, err
	}
	// The other parameters keep their order and spelling, as they may be signed.
	params := u.Query()
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		return strings.HasPrefix(pair, "checksum=") || strings.HasPrefix(pair, "archive=")
	}), "&")
	if kind := params.Get("archive"); !slices.Contains(archiveKinds, kind) {
		return nil, fmt.Errorf("chart %s: archive=%s is not supported: use tgz, tar, tar.bz2 or zip", display(u), kind)
	}
	o := &archiveChart{site: site{c, u, u}, subdir: subdir}
	if params.Has("checksum") {
		if o.checksum, err = parseChecksum(params.Get("checksum")); err != nil {
			return nil, fmt.Errorf("chart %s: %w", display(u), err)
		}
	}
	return o, nil
}

// cutSubdir takes the folder out of address//folder?query.
func cutSubdir(address string) (rest, subdir string) {
	rest, query, hasQuery := strings.Cut(address, "?")
	start := 0
	if i := strings.Index(rest, "://"); i >= 0 {
		start = i + len("://")
	}
	if i := strings.Index(rest[start:], "//"); i >= 0 {
		rest, subdir = rest[:start+i], strings.Trim(rest[start+i:], "/")
	}
	if plain, err := url.PathUnescape(subdir); err == nil {
		subdir = plain
	}
	if hasQuery {
		rest += "?" + query
	}
	return rest, subdir
}

// parseChecksum reads type:hex, or hex alone, whose length gives the type.
func parseChecksum(written string) (string, error) {
	kind, value, typed := strings.Cut(strings.ToLower(written), ":")
	if !typed {
		value = kind
	}
	sum, err := hex.DecodeString(value)
	for name, newHash := range hashes {
		fits := len(sum) == newHash().Size() && (!typed || kind == name)
		if err == nil && fits {
			return name + ":" + value, nil
		}
	}
	return "", errors.New("checksum must be md5, sha1, sha256 or sha512, a colon, and the hash in hex")
}

func (o *archiveChart) describe() description {
	return description{name: display(o.named), key: digest("url", o.key(), o.subdir), pin: o.checksum}
}

func (o *archiveChart) open(data []byte) (folder, error) { return o.openArchive(data, o.subdir) }

func (o *archiveChart) resolve(ctx context.Context) (string, error) {
	return share(ctx, o.call, o.ids, o.lookup(o.home.Host, o.describe().key), func(ctx context.Context) (string, error) {
		data, err := o.get(ctx, archiveQuery(o.home))
		if err != nil {
			return "", err
		}
		id := "sha256:" + hashOf(data)
		return id, o.keep(o, id, data)
	})
}

func (o *archiveChart) fetch(ctx context.Context, id string) ([]byte, error) {
	return o.fetchOnce(ctx, o, id, o.home.Host, func(ctx context.Context) ([]byte, error) {
		data, err := o.get(ctx, archiveQuery(o.home))
		if err != nil {
			return nil, err
		}
		kind, _, _ := strings.Cut(id, ":")
		sum := hashes[kind]()
		sum.Write(data)
		got := fmt.Sprintf("%s:%x", kind, sum.Sum(nil))
		switch {
		case got == id:
			return data, nil
		case o.checksum != "":
			return nil, fmt.Errorf("chart %s has the checksum %s, not %s", display(o.home), got, id)
		}
		return nil, fmt.Errorf("chart %s has changed since it was read for this commit, and that copy has left the cache: push a commit to take the new one", display(o.home))
	})
}

// openArchive unpacks a chart. It is in the folder that matches subdir, or
// else at the top or in the one folder there.
func (c *call) openArchive(data []byte, subdir string) (folder, error) {
	files, err := newBudget(c.meter).Unpack(data)
	if errors.Is(err, bundle.ErrNotArchive) {
		err = fmt.Errorf("%w: check the URL and the credentials, as this may be a sign-in page", err)
	}
	if err != nil {
		return folder{}, err
	}
	patterns := []string{".", "*"}
	if subdir != "" {
		patterns = []string{subdir}
	}
	names := slices.Sorted(maps.Keys(files))
	for _, pattern := range patterns {
		var found []string
		for _, name := range names {
			if ok, _ := path.Match(path.Join(pattern, bundle.ChartFile), name); ok {
				found = append(found, path.Dir(name))
			}
		}
		if len(found) > 1 {
			return folder{}, fmt.Errorf("the archive holds several charts, such as %q and %q: choose one with //folder", found[0], found[1])
		}
		if len(found) == 1 {
			return folder{tree: files, dir: found[0], packaged: subdir == ""}, nil
		}
	}
	return folder{}, fmt.Errorf("the archive has no %s", path.Join(subdir, bundle.ChartFile))
}
