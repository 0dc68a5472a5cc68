package chartrepo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/pushboat/pushboat/internal/outbound"
)

const (
	maxManifestSize = 4 << 20
	maxTagPages     = 1000
)

// The second type is from before Helm 3.7.
var chartLayerTypes = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// registryClient reads one repository with oras-go, one request at a time.
//
// oras-go is given no credentials, as it would hand them to any token service
// that the registry names. Its requests come back through RoundTrip, where the
// site adds the login to those that may have it.
type registryClient struct {
	site
	repo *remote.Repository

	// oras-go's errors quote the server, which could echo a credential. So
	// RoundTrip keeps what to say instead, should oras-go stop at the latest request.
	cause      error
	challenged bool // the latest answer asked for a token
	// anonymousAt is the token service, if it was asked without a login.
	anonymousAt *url.URL
}

func newRegistryClient(o *ociChart) *registryClient {
	r := &registryClient{site: o.site}
	r.repo = &remote.Repository{
		Reference:          registry.Reference{Registry: o.home.Host, Repository: o.repository},
		PlainHTTP:          o.home.Scheme == "http",
		ManifestMediaTypes: []string{ocispec.MediaTypeImageManifest},
		MaxMetadataBytes:   MaxIndexSize,
		TagListMaxPages:    maxTagPages,
		Client: &auth.Client{
			Client: &http.Client{Transport: r},
			Cache:  auth.NewSingleContextCache(),
			// Options.Network decides which addresses are refused, for every request alike.
			BlockedRealmPrefixes: []netip.Prefix{},
		},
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

func (r *registryClient) chart(ctx context.Context, manifest []byte) ([]byte, error) {
	var parsed ocispec.Manifest
	if json.Unmarshal(manifest, &parsed) != nil {
		return nil, r.notARegistry()
	}
	for _, layer := range parsed.Layers {
		if !slices.Contains(chartLayerTypes, layer.MediaType) || !contentHash.MatchString(layer.Digest.String()) {
			continue
		}
		if layer.Size > MaxArchiveSize {
			return nil, tooLarge("the archive", MaxArchiveSize)
		}
		data, err := content.FetchAll(ctx, r.repo.Blobs(), layer)
		return data, r.explain(err, errors.New("the archive does not have the digest that the manifest gives for it"))
	}
	return nil, errors.New("it is not a Helm chart: the manifest has no chart layer")
}

// explain rewords an error of oras-go. invalid is for an answer that arrived whole, and that it rejected.
func (r *registryClient) explain(err, invalid error) error {
	switch {
	case err == nil:
		return nil
	case r.challenged && !errors.As(err, new(*errcode.ErrorResponse)):
		return r.badTokenService()
	case r.cause != nil:
		return r.cause
	}
	return invalid
}

func (r *registryClient) notARegistry() error {
	return fmt.Errorf("%s did not answer as an OCI registry", r.named.Host)
}

func (r *registryClient) badTokenService() error {
	return fmt.Errorf("%s names a token service that is not an https URL", r.named.Host)
}

// RoundTrip sends a request of oras-go. It passes on only a success, or the
// registry's own demand for a token.
func (r *registryClient) RoundTrip(req *http.Request) (*http.Response, error) {
	var answer reply
	var challenge string
	forToken := req.URL.Query().Has("scope")
	if forToken {
		answer, r.cause = r.requestToken(req)
	} else {
		answer, challenge, r.cause = r.requestContent(req)
	}
	r.challenged = challenge != ""
	switch {
	case r.challenged:
		answer.header.Set("WWW-Authenticate", challenge) // oras-go reads only the first.
	case r.cause != nil:
		return nil, r.cause
	case forToken:
		r.cause = fmt.Errorf("%s gave no token", display(req.URL))
	}
	return &http.Response{
		Request: req, StatusCode: answer.status, Header: answer.header,
		ContentLength: int64(len(answer.body)), Body: io.NopCloser(bytes.NewReader(answer.body)),
	}, nil
}

// requestToken asks for a token that may pull the repository, whatever more the
// registry has asked for. A token service on the registry's own server gets the
// registry's login. Any other gets it only if helmRepoURLRegex matches that too.
func (r *registryClient) requestToken(req *http.Request) (reply, error) {
	realm, err := parseURL(req.URL.String(), "https", r.home.Scheme)
	if err != nil {
		return reply{}, r.badTokenService()
	}
	params := realm.Query()
	params.Set("scope", auth.ScopeRepository(r.repo.Reference.Repository, auth.ActionPull))
	realm.RawQuery = params.Encode()
	service := r.site
	if outbound.SameServer(r.home, realm) {
		service.home = realm
	}
	answer, err := service.send(req.Context(), query{url: realm, what: "the token from", limit: maxManifestSize})
	if err != nil {
		return reply{}, err
	}
	r.anonymousAt = nil
	if !answer.authorized {
		r.anonymousAt = realm
	}
	return answer, service.refusal(realm, answer)
}

// requestContent returns an error for any answer but 200, along with the registry's demand for a token if it makes one.
func (r *registryClient) requestContent(req *http.Request) (answer reply, challenge string, err error) {
	q := query{url: req.URL, what: "the list of tags", limit: MaxIndexSize}
	switch {
	case beneath(r.home.JoinPath("manifests"), req.URL):
		q = query{url: req.URL, what: "the manifest", limit: maxManifestSize, accept: req.Header.Get("Accept")}
	case beneath(r.home.JoinPath("blobs"), req.URL):
		q = archiveQuery(req.URL)
	}
	q.bearer = req.Header.Get("Authorization")
	answer, err = r.send(req.Context(), q)
	if err != nil {
		return reply{}, "", err
	}
	if !outbound.SameServer(r.home, answer.url) {
		return answer, "", r.refusal(q.url, answer)
	}
	if r.anonymousAt != nil {
		answer.authorized = false // Its token stands for no login.
		if r.grant.hasPassword() && r.grant.admits(r.named) {
			// The login was withheld from the token service, so the message names that.
			answer.url, q.url = r.anonymousAt, r.anonymousAt
		}
	}
	return answer, bearerChallenge(answer), r.refusal(q.url, answer)
}

func bearerChallenge(answer reply) string {
	for _, header := range answer.header.Values("WWW-Authenticate") {
		if answer.status == http.StatusUnauthorized && strings.HasPrefix(strings.ToLower(header), "bearer ") {
			return header
		}
	}
	return ""
}
