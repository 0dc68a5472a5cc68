package chartrepo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

const (
	chartConfigType = "application/vnd.cncf.helm.config.v1+json"
	// maxListedManifests bounds those that are read from one image index and the indexes within it.
	maxListedManifests = 64
)

var (
	manifestTypes = []string{
		ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageIndex,
		"application/vnd.docker.distribution.manifest.v2+json", "application/vnd.docker.distribution.manifest.list.v2+json",
	}
	// The second type is from before Helm 3.7.
	chartLayerTypes = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}
)

// ociManifest is an artifact's manifest, which has layers, or an image index, which lists other manifests.
type ociManifest struct {
	Layers    []ocispec.Descriptor `json:"layers"`
	Manifests []ocispec.Descriptor `json:"manifests"`
}

// chart downloads the archive that a manifest leads to.
func (r *registryClient) chart(ctx context.Context, manifest []byte) ([]byte, error) {
	layer, err := r.findChartLayer(ctx, manifest)
	if err != nil {
		return nil, err
	}
	if layer.Size > MaxArchiveSize {
		return nil, tooLarge("the archive", MaxArchiveSize)
	}
	data, err := content.FetchAll(ctx, r.repo.Blobs(), layer)
	return data, r.explain(err, errors.New("the archive does not have the digest that the manifest gives for it"))
}

// findChartLayer goes through image indexes to the first chart. Beside it they may list images and attestations.
func (r *registryClient) findChartLayer(ctx context.Context, manifest []byte) (ocispec.Descriptor, error) {
	var unread []ocispec.Descriptor
	for read := 0; ; read++ {
		var parsed ociManifest
		if json.Unmarshal(manifest, &parsed) != nil {
			return ocispec.Descriptor{}, r.notARegistry()
		}
		if i := slices.IndexFunc(parsed.Layers, isChartLayer); i >= 0 {
			return parsed.Layers[i], nil
		}
		unread = append(r.likeliestFirst(parsed.Manifests), unread...)
		switch {
		case len(unread) == 0 && read == 0:
			return ocispec.Descriptor{}, errors.New("it is not a Helm chart: the manifest has no chart layer")
		case len(unread) == 0:
			return ocispec.Descriptor{}, errors.New("it is not a Helm chart: the registry has no manifest with a chart layer among those of its image index")
		case read == maxListedManifests:
			return ocispec.Descriptor{}, fmt.Errorf("no chart is among the first %d manifests of its image index", maxListedManifests)
		}
		var err error
		manifest, err = r.manifest(ctx, unread[0].Digest.String())
		if errors.Is(err, errNotFound) {
			manifest, err = []byte("{}"), nil // A mirror may have copied only some of the entries.
		}
		if err != nil {
			return ocispec.Descriptor{}, err
		}
		unread = unread[1:]
	}
}

func isChartLayer(layer ocispec.Descriptor) bool {
	return slices.Contains(chartLayerTypes, layer.MediaType) && contentHash.MatchString(layer.Digest.String())
}

// likeliestFirst orders an index's entries: one with the chart's name, those that are marked
// as charts, and last those that are for a platform, as images and their attestations are.
func (r *registryClient) likeliestFirst(entries []ocispec.Descriptor) []ocispec.Descriptor {
	rank := func(entry ocispec.Descriptor) int {
		return slices.Index([]bool{
			entry.Annotations[ocispec.AnnotationTitle] == path.Base(r.login.repository),
			entry.ArtifactType == chartConfigType,
			entry.Platform == nil,
			true,
		}, true)
	}
	entries = slices.DeleteFunc(entries, func(entry ocispec.Descriptor) bool { return !contentHash.MatchString(entry.Digest.String()) })
	slices.SortStableFunc(entries, func(a, b ocispec.Descriptor) int { return rank(a) - rank(b) })
	return entries
}
