package chartrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"oras.land/oras-go/v2/registry"
)

var ociPath = regexp.MustCompile(`^/([a-z0-9][\w.-]*(?:/[a-z0-9][\w.-]*)*)(?::(\w[\w.+-]*))?(?:@(sha256:[0-9a-f]{64}))?/*$`)

// ociChart is a chart in an OCI registry. Its ids are tags, with + for _, and
// manifest digests.
type ociChart struct {
	site
	repository, version, digest string
}

func isOCI(address string) bool { return strings.HasPrefix(strings.ToLower(address), "oci://") }

func (c *call) ociChart(address, version string) (chartOrigin, error) {
	named, err := parseURL(address, "oci")
	if err != nil {
		return nil, err
	}
	parts := ociPath.FindStringSubmatch(named.Path)
	if parts == nil {
		return nil, errors.New("an OCI chart's address must be oci://host/path/name, in lower case, with the chart's name at the end")
	}
	repository, tag, manifest := parts[1], strings.ReplaceAll(parts[2], "_", "+"), parts[3]
	if tag != "" && !allows(version, tag) {
		return nil, fmt.Errorf("chart %s: the address has the tag %s, but the version is %s", path.Base(repository), tag, version)
	}
	named.Path, named.RawPath = "/"+repository, ""
	home := &url.URL{Scheme: "https", Host: registry.Reference{Registry: named.Host}.Host(), Path: "/v2/" + repository}
	if c.grant.BasicHTTP {
		home.Scheme = "http"
	}
	return &ociChart{site{c, named, home}, repository, cmp.Or(tag, strings.ReplaceAll(version, "_", "+")), manifest}, nil
}

func (o *ociChart) describe() description {
	return description{name: path.Base(o.repository), key: o.key(), wants: o.version, pin: cmp.Or(o.digest, exactVersion(o.version))}
}

func (o *ociChart) open(data []byte) (folder, error) { return o.openArchive(data, "") }

func (o *ociChart) resolve(ctx context.Context) (string, error) {
	earlier, _ := findEdition(o.earlier, o)
	list := func(ctx context.Context) (tags, error) { return newRegistryClient(o).listTags(ctx) }
	tag, err := consult(ctx, o.call, o.tags, o.lookup(o.named.Host, o.key()), list, func(all tags) (string, error) {
		return pickTag(o.describe().name, o.version, all, earlier.Version)
	})
	if err != nil || exactVersion(tag) != "" {
		return tag, err
	}
	// A tag such as "latest" moves, so it cannot serve as an id.
	return share(ctx, o.call, o.ids, o.lookup(o.named.Host, digest(o.key(), tag)), func(ctx context.Context) (string, error) {
		data, err := newRegistryClient(o).manifest(ctx, tag)
		return "sha256:" + hashOf(data), err
	})
}

func (o *ociChart) fetch(ctx context.Context, id string) ([]byte, error) {
	return o.fetchOnce(ctx, o, id, o.named.Host, func(ctx context.Context) ([]byte, error) {
		r := newRegistryClient(o)
		manifest, err := r.manifest(ctx, id)
		if errors.Is(err, errNotFound) && exactVersion(id) != "" {
			// The tags say what there is instead, or spell it as v1.2.3.
			if all, listErr := r.listTags(ctx); listErr == nil {
				tag, pickErr := pickTag(o.describe().name, id, all, "")
				if pickErr != nil {
					return nil, pickErr
				}
				manifest, err = r.manifest(ctx, tag)
			}
		}
		var data []byte
		if err == nil {
			data, err = r.chart(ctx, manifest)
		}
		if err != nil {
			return nil, fmt.Errorf("chart %s %s: %w", display(o.named), id, err)
		}
		return data, nil
	})
}
