package chartrepo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	maxManifestSize = 4 << 20
	maxTagPages     = 1000
	manifestType    = "application/vnd.oci.image.manifest.v1+json"
)

var (
	// The second type is from before Helm 3.7.
	chartLayerTypes = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

	ociPath         = regexp.MustCompile(`^/([a-z0-9][\w.-]*(?:/[a-z0-9][\w.-]*)*)(?::(\w[\w.+-]*))?(?:@(sha256:[0-9a-f]{64}))?/*$`)
	challengeParam  = regexp.MustCompile(`(\w+)=(?:"([^"]*)"|([^\s,]+))`)
	nextLink        = regexp.MustCompile(`<([^>]+)>[^,]*rel="?next`)
	registryAliases = map[string]string{"docker.io": "registry-1.docker.io"}
)

// ociChart is a chart in an OCI registry. Its ids are tags, with + for _, and
// manifest digests.
type ociChart struct {
	site
	repository, version, digest string
}

func isOCI(address string) bool { return strings.HasPrefix(strings.ToLower(address), "oci://") }

func (c *call) ociChart(address, version string) (origin, error) {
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
	home := &url.URL{Scheme: "https", Host: cmp.Or(registryAliases[named.Host], named.Host), Path: "/v2/" + repository}
	if c.grant.BasicHTTP {
		home.Scheme = "http"
	}
	return &ociChart{site{c, named, home}, repository, cmp.Or(tag, strings.ReplaceAll(version, "_", "+")), manifest}, nil
}

func (o *ociChart) describe() description {
	return description{name: path.Base(o.repository), key: o.key(), wants: o.version, pin: cmp.Or(o.digest, exactVersion(o.version))}
}

func (o *ociChart) open(data []byte) (folder, error) { return openArchive(data, "") }

func (o *ociChart) resolve(ctx context.Context) (string, error) {
	tag, err := consult(ctx, o.flights, o.lookup(o.named.Host, o.key()), func(ctx context.Context) (tags, error) {
		return (&registry{site: o.site, repository: o.repository}).tags(ctx)
	}, func(all tags) (string, error) {
		return pickVersion(o.describe().name, o.version, all)
	})
	if err != nil || exactVersion(tag) != "" {
		return tag, err
	}
	// A tag such as "latest" moves, so it cannot serve as an id.
	return share(ctx, o.flights, o.lookup(o.named.Host, digest(o.key(), tag)), func(ctx context.Context) (string, error) {
		data, err := (&registry{site: o.site, repository: o.repository}).manifest(ctx, tag)
		return "sha256:" + hashOf(data), err
	})
}

func (o *ociChart) fetch(ctx context.Context, id string) ([]byte, error) {
	return o.fetchOnce(ctx, o, id, o.named.Host, func(ctx context.Context) ([]byte, error) {
		r := &registry{site: o.site, repository: o.repository}
		manifest, err := r.manifest(ctx, id)
		if errors.Is(err, errNotFound) && exactVersion(id) != "" {
			// The tags say what there is instead, or spell it as v1.2.3.
			if all, listErr := r.tags(ctx); listErr == nil {
				tag, pickErr := pickVersion(o.describe().name, id, all)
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

// registry is one conversation with an OCI registry, about one repository.
type registry struct {
	site
	repository string
	token      string
	anonymous  bool // whether the token was got without a login
	realm      *url.URL
}

type tags []string

func (t tags) weight() int { return len(t) }

func (r *registry) tags(ctx context.Context) (tags, error) {
	var all tags
	var size int
	next := r.home.JoinPath("tags/list")
	for range maxTagPages {
		reply, err := r.ask(ctx, query{url: next, what: "the list of tags", limit: MaxIndexSize})
		if err != nil {
			return nil, fmt.Errorf("chart %s: %w", display(r.named), err)
		}
		if size += len(reply.body); size > MaxIndexSize {
			return nil, tooLarge("the list of tags of "+display(r.named), MaxIndexSize)
		}
		var page struct{ Tags []string }
		if json.Unmarshal(reply.body, &page) != nil {
			return nil, fmt.Errorf("%s did not answer as an OCI registry", r.named.Host)
		}
		for _, tag := range page.Tags {
			all = append(all, strings.ReplaceAll(tag, "_", "+"))
		}
		link := nextLink.FindStringSubmatch(strings.Join(reply.header.Values("Link"), ","))
		if link == nil || len(page.Tags) == 0 {
			return all, nil
		}
		if next, err = next.Parse(link[1]); err != nil || !sameServer(r.home, next) {
			return nil, fmt.Errorf("the list of tags of %s continues on another server", display(r.named))
		}
	}
	return nil, fmt.Errorf("the list of tags of %s is over the limit of %d pages", display(r.named), maxTagPages)
}

func (r *registry) manifest(ctx context.Context, id string) ([]byte, error) {
	u := r.home.JoinPath("manifests", url.PathEscape(strings.ReplaceAll(id, "+", "_")))
	reply, err := r.ask(ctx, query{url: u, accept: manifestType, what: "the manifest", limit: maxManifestSize})
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(id, "sha256:") && id != "sha256:"+hashOf(reply.body) {
		return nil, errors.New("the manifest does not have the digest that was asked for")
	}
	return reply.body, nil
}

func (r *registry) chart(ctx context.Context, manifest []byte) ([]byte, error) {
	var parsed struct {
		Layers []struct {
			MediaType, Digest string
			Size              int64
		}
	}
	if json.Unmarshal(manifest, &parsed) != nil {
		return nil, fmt.Errorf("%s did not answer as an OCI registry", r.named.Host)
	}
	for _, layer := range parsed.Layers {
		hash := strings.TrimPrefix(layer.Digest, "sha256:")
		if !slices.Contains(chartLayerTypes, layer.MediaType) || !sha256Hex.MatchString(hash) {
			continue
		}
		if layer.Size > MaxArchiveSize {
			return nil, tooLarge("the archive", MaxArchiveSize)
		}
		reply, err := r.ask(ctx, archiveQuery(r.home.JoinPath("blobs", layer.Digest)))
		if err == nil && hashOf(reply.body) != hash {
			err = errors.New("the archive does not have the digest that the manifest gives for it")
		}
		return reply.body, err
	}
	return nil, errors.New("it is not a Helm chart: the manifest has no chart layer")
}

// ask makes a request, and again with a token if the registry demands one.
func (r *registry) ask(ctx context.Context, q query) (reply, error) {
	q.token = r.token
	answer, err := r.send(ctx, q)
	if err != nil {
		return reply{}, err
	}
	if challenge := bearerChallenge(answer); challenge != nil && sameServer(r.home, answer.url) {
		if err := r.signIn(ctx, challenge); err != nil {
			return reply{}, err
		}
		q.token = r.token
		if answer, err = r.send(ctx, q); err != nil {
			return reply{}, err
		}
	}
	if answer.status != http.StatusOK && r.anonymous && sameServer(r.home, answer.url) {
		answer.authorized = false
		if r.grant.hasPassword() && r.grant.admits(r.named) {
			// The login stopped short of the token service, so the message names that.
			answer.url, q.url = r.realm, r.realm
		}
	}
	return answer, r.refusal(q.url, answer)
}

func bearerChallenge(r reply) map[string]string {
	for _, header := range r.header.Values("WWW-Authenticate") {
		if r.status == http.StatusUnauthorized && strings.HasPrefix(strings.ToLower(header), "bearer ") {
			params := map[string]string{}
			for _, match := range challengeParam.FindAllStringSubmatch(header, -1) {
				params[strings.ToLower(match[1])] = match[2] + match[3]
			}
			return params
		}
	}
	return nil
}

// signIn gets a token that may pull the repository. A token service on the
// registry's own server is part of it. Any other needs admitting in its own right.
func (r *registry) signIn(ctx context.Context, challenge map[string]string) error {
	realm, err := parseURL(challenge["realm"], "https", r.home.Scheme)
	if err != nil {
		return fmt.Errorf("%s names a token service that is not an https URL", r.named.Host)
	}
	params := realm.Query()
	params.Set("scope", "repository:"+r.repository+":pull")
	if service := challenge["service"]; service != "" {
		params.Set("service", service)
	}
	realm.RawQuery = params.Encode()
	service := r.site
	if sameServer(r.home, realm) {
		service.home = realm
	}
	answer, err := service.send(ctx, query{url: realm, what: "the token from", limit: maxManifestSize})
	if err == nil {
		err = service.refusal(realm, answer)
	}
	if err != nil {
		return err
	}
	var granted struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if json.Unmarshal(answer.body, &granted) != nil || granted.Token+granted.AccessToken == "" {
		return fmt.Errorf("%s gave no token", display(realm))
	}
	r.token, r.anonymous, r.realm = cmp.Or(granted.Token, granted.AccessToken), !answer.authorized, realm
	return nil
}
