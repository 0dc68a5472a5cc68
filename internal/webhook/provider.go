package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// provider describes one git service's webhooks.
type provider struct {
	name string
	// Any one of the knownBy headers identifies the provider.
	knownBy, eventHeaders, idHeaders []string
	// forms says that the JSON may come as the form field "payload".
	forms bool

	// peek reads, from a payload that is not yet verified, the repository's URLs
	// and what kind of event it is. It must allocate little, whatever the payload.
	peek func(*message) error

	// credential names, for people, what proves the sender.
	credential string
	// secretKeys are the Secret keys given to proof.knows, and otherKeys those
	// that proof.matches reads.
	secretKeys, otherKeys []string
	proof                 func(*message) proof

	// fields are the JSON keys that decode needs, at any depth.
	fields []string
	decode func(event string, payload []byte) (push, error)
}

// providers is in order of detection: Gitea also sends the headers of Gogs and
// GitHub, Gogs that of GitHub, and Bitbucket Cloud that of Data Center.
var providers = []*provider{
	giteaProvider, gogsProvider, githubProvider, gitlabProvider,
	bitbucketCloudProvider, bitbucketServerProvider, azureProvider,
}

func detect(header http.Header) *provider {
	for _, p := range providers {
		if firstHeader(header, p.knownBy) != "" {
			return p
		}
	}
	return nil
}

type eventKind int

const (
	otherEvent eventKind = iota
	pushEvent
	pingEvent
	connectionTest
)

// message is a delivery from a known provider.
type message struct {
	provider *provider
	header   http.Header
	// body is as it was sent, and payload is the JSON in it.
	body, payload []byte

	event, id string
	kind      eventKind
	urls      []string
}

// open finds the payload in body, and reads from it only what verification needs.
func (p *provider) open(header http.Header, body []byte) (*message, error) {
	m := &message{
		provider: p, header: header, body: body, payload: body,
		event: firstHeader(header, p.eventHeaders), id: firstHeader(header, p.idHeaders),
	}
	// The content decides, as Content-Type is unsigned and often wrong in replays by hand.
	if p.forms && !isObject(body) {
		var err error
		if m.payload, err = formPayload(body); err != nil {
			return nil, err
		}
	}
	if !isObject(m.payload) {
		return nil, errNotJSON
	}
	// Events that are going to be ignored may give the same keys other types.
	var mistyped *json.UnmarshalTypeError
	if err := p.peek(m); err != nil && (m.kind == pushEvent || !errors.As(err, &mistyped)) {
		return nil, describeJSONError(err)
	}
	m.urls = slices.DeleteFunc(m.urls, func(url string) bool { return urlKey(url) == "" })
	return m, nil
}

// decode reads a verified push.
func (m *message) decode() (push, error) {
	payload, err := keepFields(m.payload, m.provider.fields)
	if err != nil {
		return push{}, err
	}
	p, err := m.provider.decode(m.event, payload)
	if err != nil {
		return push{}, describeJSONError(err)
	}
	if slices.Contains(p.refs(), "") {
		return push{}, errNoRef
	}
	return p, nil
}

func (m *message) displayURL() string {
	if len(m.urls) == 0 {
		return ""
	}
	return clip(withoutCredentials(m.urls[0]), maxName)
}

func (m *message) basicAuth() (username, password string) {
	username, password, _ = (&http.Request{Header: m.header}).BasicAuth()
	return username, password
}

var errNotJSON = errors.New("the body is not a JSON object")

func isObject(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n"), []byte("{"))
}

func formPayload(body []byte) ([]byte, error) {
	for field := range bytes.SplitSeq(body, []byte("&")) {
		if value, ok := bytes.CutPrefix(field, []byte("payload=")); ok {
			payload, err := url.QueryUnescape(string(value))
			if err != nil {
				return nil, fmt.Errorf("form field \"payload\": %w", err)
			}
			return []byte(payload), nil
		}
	}
	return nil, fmt.Errorf("%w, nor a form with the field \"payload\"", errNotJSON)
}

func firstHeader(header http.Header, names []string) string {
	for _, name := range names {
		if value := header.Get(name); value != "" {
			return value
		}
	}
	return ""
}
