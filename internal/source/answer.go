package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

// answer is what a server sends. It remembers why reading failed, because the
// decoders above it flatten errors to text.
type answer struct {
	repo     *repository
	body     io.ReadCloser
	what     string
	maxBytes int64
	read     int64
	failure  error

	// Only for HTTP.
	url         *url.URL // after redirects
	contentType string
}

func (a *answer) limit(what string, maxBytes int64) { a.what, a.maxBytes = what, maxBytes }

func (a *answer) Read(p []byte) (int, error) {
	if a.failure != nil {
		return 0, a.failure
	}
	n, err := a.body.Read(p)
	a.read += int64(n)
	switch {
	case a.read > a.maxBytes:
		a.failure = tooLarge(a.what, a.maxBytes)
	case errors.As(err, new(*exitError)):
		a.failure = err
	case err != nil && !errors.Is(err, io.EOF):
		a.failure = &UnavailableError{Host: a.repo.host, Err: fmt.Errorf("the connection broke: %w", err)}
	default:
		return n, err
	}
	return 0, a.failure
}

// explain returns the real cause of an error met while decoding the answer.
func (a *answer) explain(err error) error {
	if a.failure != nil {
		return a.failure
	}
	if text := a.repo.redact(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

func (a *answer) close() { _ = a.body.Close() }

// decodeGreeting takes all that a server has opened with, because the decoder would take a
// cut-off list of refs for a short one. base is the URL that served it. In version 2, the listing has no refs yet.
func (a *answer) decodeGreeting(data []byte, base *url.URL) (*listing, error) {
	const sha256 = "object-format=sha256"
	lines, isVersion2 := greetingLines(data)
	_, rest, _ := bytes.Cut(data, []byte{0})
	if capabilities, _, _ := bytes.Cut(rest, []byte("\n")); bytes.Contains(capabilities, []byte(sha256)) || slices.Contains(lines, sha256) {
		return nil, fmt.Errorf("%s is a SHA-256 repository, which is not supported", a.repo)
	}
	if isVersion2 {
		capabilities, err := capabilitiesOf(lines)
		if err != nil {
			return nil, &version2Error{err}
		}
		return &listing{protocol: version2, capabilities: capabilities, url: base}, nil
	}
	refs := packp.NewAdvRefs()
	if err := refs.Decode(bytes.NewReader(data)); err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, fmt.Errorf("list %s: %w", a.repo, a.explain(err))
	}
	return newListing(refs, base, oldProtocol, allRefs()), nil
}
