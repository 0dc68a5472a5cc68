package chartrepo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

// entry serves a manifest by its digest, and returns its entry for an index, with more fields.
func (r standInRegistry) entry(manifest, more string) string {
	id := "sha256:" + hashOf([]byte(manifest))
	r.Put("/v2/web/manifests/"+id, []byte(manifest))
	return fmt.Sprintf(`{"digest": %q, "size": %d%s}`, id, len(manifest), more)
}

func imageIndex(entries ...string) string {
	return `{"manifests": [` + strings.Join(entries, ",") + `]}`
}

func TestImageIndexIsFollowedToTheChart(t *testing.T) {
	r := newStandInRegistry(t)
	chart := r.entry(string(r.manifest), "")
	image := r.entry(`{"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip"}]}`, `, "platform": {"os": "linux"}`)
	attestation := r.entry(`{"layers": [{"mediaType": "application/vnd.in-toto+json"}]}`, "")
	otherChart := r.entry(string(chartManifest(hashOf(nil), 0)), `, "artifactType": "`+chartConfigType+`"`)
	titled := r.entry(string(r.manifest), `, "annotations": {"org.opencontainers.image.title": "web"}`)
	absent := fmt.Sprintf(`{"digest": "sha256:%s"}`, hashOf([]byte("absent")))
	forged := "sha256:" + hashOf([]byte("forged"))
	r.Put("/v2/web/manifests/"+forged, r.manifest)

	for name, c := range map[string]struct{ index, refusal string }{
		"alone":                {index: imageIndex(chart)},
		"after an attestation": {index: imageIndex(attestation, chart)},
		"after many images":    {index: imageIndex(append(slices.Repeat([]string{image}, 100), chart)...)},
		"nested":               {index: imageIndex(r.entry(imageIndex(image), ""), r.entry(imageIndex(attestation, chart), ""))},
		"partly mirrored":      {index: imageIndex(absent, `{"digest": "1.0.0"}`, chart)},
		"beside another chart": {index: imageIndex(otherChart, titled)},
		"only images":          {index: imageIndex(image, attestation), refusal: "not a Helm chart"},
		"endless":              {index: imageIndex(slices.Repeat([]string{image}, 100)...), refusal: "first 64 manifests"},
		"a wrong digest":       {index: imageIndex(fmt.Sprintf(`{"digest": %q}`, forged)), refusal: "digest that was asked for"},
	} {
		t.Run(name, func(t *testing.T) {
			id := "sha256:" + hashOf([]byte(c.index))
			for _, reference := range []string{"1.0.0", "latest", id} {
				r.Put("/v2/web/manifests/"+reference, []byte(c.index))
			}
			r.Put("/v2/web/tags/list", []byte(`{"tags": ["1.0.0", "latest"]}`))
			d := downloader(t, Options{})
			for _, suffix := range []string{":1.0.0", ":latest", "@" + id} {
				if c.refusal == "" {
					wantVersion(t, d, r.request(suffix), "1.0.0")
				} else {
					wantError(t, d, r.request(suffix), c.refusal)
				}
			}
		})
	}
}

func TestRegistryIsToldOfEveryKindOfManifest(t *testing.T) {
	for _, kind := range []string{
		"application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json",
		"application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json",
	} {
		// A registry answers 404 to a client that does not accept the kind that it has.
		r := newStandInRegistry(t)
		r.Intercept(testenv.When(func(req *http.Request) bool {
			return strings.Contains(req.URL.Path, "/manifests/") && !strings.Contains(req.Header.Get("Accept"), kind)
		}, testenv.Refuse(http.StatusNotFound)))
		wantVersion(t, downloader(t, Options{}), r.request(":1.0.0"), "1.0.0")
	}
}

func TestOnlyStrictVersionsCountAmongTags(t *testing.T) {
	r := newStandInRegistry(t)
	images := []string{"4711230", "20260101", "7", "1.9", "v1.8.0", "01.7.0", "1.0.1-alpine", "latest", "sha256-0a.sig"}
	for tag, version := range map[string]string{"1.0.0": "1.0.0", "1.2.0_build.5": "1.2.0+build.5", "v3.1.0": "v3.1.0", "12": "0.0.12"} {
		archive := web(version).Archive(t)
		r.Put("/v2/web/blobs/sha256:"+hashOf(archive), archive)
		manifest := string(chartManifest(hashOf(archive), len(archive)))
		r.entry(manifest, "")
		r.Put("/v2/web/manifests/"+tag, []byte(manifest))
		images = append(images, tag)
	}
	list, err := json.Marshal(map[string][]string{"tags": images})
	must(t, err)
	r.Put("/v2/web/tags/list", list)

	d, access := downloader(t, Options{}), r.request("").Access
	for constraint, want := range map[string]string{
		"": "1.2.0+build.5", ">=1": "1.2.0+build.5", "1.x": "1.2.0+build.5", "~1.0": "1.0.0", "1.2.0": "1.2.0+build.5",
		"12": "0.0.12", // It is named outright.
		"^3": "v3.1.0", // No strict version will do.
	} {
		wantVersion(t, d, fromRepo(r.address, constraint, "").as(access), want)
	}
	wantError(t, d, fromRepo(r.address, ">=4", "").as(access), "no version that matches >=4 (newest: v3.1.0)")

	// Earlier versions of Pushboat counted every tag, and a chart that they chose must not move back.
	for _, c := range []struct{ constraint, had, want string }{
		{"", "v3.1.0", "v3.1.0"},
		{">=1", "v3.1.0", "v3.1.0"},
		{"", "v3.0.0", "v3.1.0"},
		{"~1.2", "v1.2.0", "1.2.0+build.5"},
		{"~12", "sha256:" + hashOf(nil), "0.0.12"},
		{"", "1.0.0", "1.2.0+build.5"},
	} {
		req := fromRepo(r.address, c.constraint, "").as(access)
		req.Earlier = []model.Edition{{Chart: r.address, Range: c.constraint, Version: c.had}}
		wantVersion(t, d, req, c.want)
	}

	r.Put("/v2/web/tags/list", []byte(`{"tags": ["1.9", "latest"]}`))
	wantError(t, d, fromRepo(r.address, "", "").as(access), "none of its 2 tags is a full version")
}
