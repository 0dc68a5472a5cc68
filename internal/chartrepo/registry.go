package chartrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	maxManifestSize = 4 << 20
	maxTagPages     = 1000
)

// registryClient reads one repository with oras-go, one request at a time.
type registryClient struct {
	named *url.URL
	login registryLogin
	repo  *remote.Repository

	// oras-go's errors quote the server, which could echo a credential.
	// So Do keeps why the latest request failed, to be said instead.
	cause error
}

func newRegistryClient(o *ociChart) *registryClient {
	r := &registryClient{named: o.named, login: registryLogin{site: o.site, repository: o.repository}}
	r.repo = &remote.Repository{
		Reference:          registry.Reference{Registry: o.home.Host, Repository: o.repository},
		PlainHTTP:          o.home.Scheme == "http",
		ManifestMediaTypes: manifestTypes,
		MaxMetadataBytes:   MaxIndexSize,
		TagListMaxPages:    maxTagPages,
		Client:             r,
	}
	return r
}

type tags []string

func (t tags) size() int { return len(t) }

func (r *registryClient) listTags(ctx context.Context) (tags, error) {
	errEmptyPage := errors.New("the list has ended")
	errTooLarge := tooLarge("the list of tags of "+display(r.named), MaxIndexSize)
	var all tags
	var size int
	err := r.repo.Tags(ctx, "", func(page []string) error {
		for _, tag := range page {
			all = append(all, strings.ReplaceAll(tag, "_", "+"))
			size += len(tag) + len(`"",`)
		}
		switch {
		case len(page) == 0: // Some registries link to a next page even then.
			return errEmptyPage
		case size > MaxIndexSize:
			return errTooLarge
		}
		return nil
	})
	switch {
	case err == nil, errors.Is(err, errEmptyPage):
		return all, nil
	case errors.Is(err, errTooLarge):
		return nil, err
	case errors.Is(err, errdef.ErrTooManyPages):
		return nil, fmt.Errorf("the list of tags of %s is over the limit of %d pages", display(r.named), maxTagPages)
	}
	return nil, fmt.Errorf("chart %s: %w", display(r.named), r.explain(err, r.notARegistry()))
}

// manifest takes a tag or a digest.
func (r *registryClient) manifest(ctx context.Context, id string) ([]byte, error) {
	invalid := r.notARegistry()
	if contentHash.MatchString(id) {
		invalid = errors.New("the manifest does not have the digest that was asked for")
	}
	descriptor, body, err := r.repo.FetchReference(ctx, strings.ReplaceAll(id, "+", "_"))
	if err != nil {
		return nil, r.explain(err, invalid)
	}
	defer body.Close()
	data, err := content.ReadAll(body, descriptor)
	return data, r.explain(err, invalid)
}

// explain rewords an error of oras-go. invalid is for an answer that arrived whole, and that it rejected.
func (r *registryClient) explain(err, invalid error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(r.cause, invalid)
}

func (r *registryClient) notARegistry() error {
	return fmt.Errorf("%s did not answer as an OCI registry", r.named.Host)
}

// Do sends a request of oras-go. It passes on only a success.
func (r *registryClient) Do(req *http.Request) (*http.Response, error) {
	q := query{url: req.URL, what: "the list of tags", limit: MaxIndexSize}
	switch {
	case beneath(r.login.home.JoinPath("manifests"), req.URL):
		q = query{url: req.URL, what: "the manifest", limit: maxManifestSize, accept: req.Header.Get("Accept")}
	case beneath(r.login.home.JoinPath("blobs"), req.URL):
		q = archiveQuery(req.URL)
	}
	answer, err := r.login.get(req.Context(), q)
	r.cause = err
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Request: req, StatusCode: answer.status, Header: answer.header,
		ContentLength: int64(len(answer.body)), Body: io.NopCloser(bytes.NewReader(answer.body)),
	}, nil
}
