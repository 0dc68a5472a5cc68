package chartrepo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// indexChart is a chart in a repository with an index.yaml. Its ids are versions.
type indexChart struct {
	site
	name, version string
}

func (c *call) indexChart(repo, name, version string) (chartOrigin, error) {
	u, err := parseURL(repo, "https", "http")
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, fmt.Errorf("helm.chart must name a chart in %s", display(u))
	}
	return &indexChart{site{c, u, u}, name, version}, nil
}

func (o *indexChart) describe() description {
	return description{name: o.name, key: digest("index", o.key(), o.name), wants: o.version, pin: exactVersion(o.version)}
}

func (o *indexChart) open(data []byte) (folder, error) { return o.openArchive(data, "") }

func (o *indexChart) resolve(ctx context.Context) (string, error) {
	return consult(ctx, o.call, o.indexes, o.lookup(o.home.Host, o.key()), o.list, func(index *index) (string, error) {
		entry, err := o.find(index, o.version)
		return entry.Version, err
	})
}

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (o *indexChart) fetch(ctx context.Context, version string) ([]byte, error) {
	return consult(ctx, o.call, o.indexes, o.lookup(o.home.Host, o.key()), o.list, func(index *index) ([]byte, error) {
		entry, err := o.find(index, version)
		if err != nil {
			return nil, err
		}
		u, err := o.locate(entry)
		if err != nil {
			return nil, fmt.Errorf("chart %s %s in %s: %w", o.name, version, display(o.home), err)
		}
		if u.Scheme == "oci" {
			return o.fetchFromRegistry(ctx, u, version)
		}
		return o.fetchOnce(ctx, o, version, u.Host, func(ctx context.Context) ([]byte, error) {
			q := archiveQuery(u)
			q.accept = "application/gzip,application/octet-stream" // Helm's. Without it, GitHub's API describes a file in place of sending it.
			data, err := o.get(ctx, q)
			if err != nil {
				return nil, fmt.Errorf("chart %s %s: %w", o.name, version, err)
			}
			return data, o.keepWarning(o, version, o.digestWarning(entry, data))
		})
	})
}

// digestWarning is no error, since Helm does not check an index's digests, and well-known repositories have had stale ones.
func (o *indexChart) digestWarning(entry indexEntry, archive []byte) string {
	want, got := strings.TrimPrefix(entry.Digest, "sha256:"), hashOf(archive)
	if !sha256Hex.MatchString(want) || want == got {
		return ""
	}
	return fmt.Sprintf("chart %s %s has the digest sha256:%s, but the index of %s gives sha256:%.12s…; it is used all the same, as Helm would use it",
		o.name, entry.Version, got, display(o.home), want)
}

// fetchFromRegistry serves the indexes whose entries point at an OCI registry.
func (o *indexChart) fetchFromRegistry(ctx context.Context, u *url.URL, version string) ([]byte, error) {
	registry, err := o.ociChart(u.String(), version)
	if err != nil {
		return nil, err
	}
	data, err := o.obtain(ctx, registry)
	if err != nil {
		return nil, err
	}
	return data, o.keep(o, version, data)
}

func (o *indexChart) locate(entry indexEntry) (*url.URL, error) {
	if len(entry.URLs) == 0 {
		return nil, errors.New("the index gives no URL for it")
	}
	written, err := url.Parse(entry.URLs[0])
	if err != nil {
		return nil, errors.New("the index gives a malformed URL for it")
	}
	u := o.indexURL().ResolveReference(written)
	// As in Helm, a relative URL inherits the repository's query, which may be a signature.
	if written.Host == "" && u.RawQuery == "" {
		u.RawQuery = o.home.RawQuery
	}
	return parseURL(u.String(), "https", "http", "oci")
}

func (o *indexChart) find(index *index, constraint string) (indexEntry, error) {
	entries := index.Entries[o.name]
	if len(entries) == 0 {
		var hint string
		if names := slices.Sorted(maps.Keys(index.Entries)); len(names) > 0 && len(names) <= 10 {
			hint = fmt.Sprintf(" (it has: %.300s)", strings.Join(names, ", "))
		}
		return indexEntry{}, fmt.Errorf("repository %s has no chart %s%s", display(o.home), o.name, hint)
	}
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	version, err := pickVersion(o.name, constraint, versions)
	if err != nil {
		return indexEntry{}, err
	}
	return entries[slices.Index(versions, version)], nil
}

func (o *indexChart) indexURL() *url.URL {
	base := *o.home
	if base.Path == "" {
		base.Path = "/"
	}
	return base.JoinPath("index.yaml")
}

func (o *indexChart) list(ctx context.Context) (*index, error) {
	data, err := o.get(ctx, query{url: o.indexURL(), what: "the index", limit: MaxIndexSize})
	if err != nil {
		return nil, err
	}
	index, err := parseIndex(ctx, data)
	if errors.Is(err, errNotAnIndex) {
		return nil, fmt.Errorf("%s is not a chart index: check the repository's URL and the credentials, as this may be a sign-in page", display(o.indexURL()))
	}
	return index, err
}

// index is the part of index.yaml that a download needs.
type index struct {
	APIVersion string                  `json:"apiVersion" yaml:"apiVersion"`
	Entries    map[string][]indexEntry `json:"entries" yaml:"entries"`
}

type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest" yaml:"digest"`
	URLs    []string `json:"urls" yaml:"urls"`
}

func (i *index) size() (versions int) {
	for _, entries := range i.Entries {
		versions += len(entries)
	}
	return versions
}
