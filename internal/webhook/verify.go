package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// Secret holds a Kubernetes Secret's keys. "token" serves any provider, and
// Fleet's per-provider keys work too. During a rotation "previous-token", or
// "previous-" and a provider's key, is valid as well. An empty value never
// verifies, and one that ends in a newline is accepted with and without it.
type Secret map[string][]byte

const (
	tokenKey       = "token"
	previousPrefix = "previous-"
)

func (s Secret) clone() Secret {
	clone := make(Secret, len(s))
	for key, value := range s {
		clone[key] = bytes.Clone(value)
	}
	return clone
}

// values returns every valid spelling of the current and previous values of keys.
func (s Secret) values(keys ...string) [][]byte {
	var values [][]byte
	for _, key := range keys {
		for _, value := range [][]byte{s[key], s[previousPrefix+key]} {
			trimmed := bytes.TrimRight(value, "\r\n")
			if len(trimmed) == 0 {
				continue
			}
			values = append(values, trimmed)
			if len(trimmed) < len(value) {
				values = append(values, value)
			}
		}
	}
	return values
}

// proof is what a request offers to show that its sender knows a secret.
type proof struct {
	// knows reports whether the sender knows value. It may hash the whole body.
	// It is nil when the request carries no signature, token or password.
	knows func(value []byte) bool
	// matches, when set, checks the keys of a Secret that have a meaning of their own.
	matches func(Secret) bool
}

// verifier checks one message against many secrets, trying each value once.
type verifier struct {
	proof
	keys  []string
	tried map[string]bool
}

func newVerifier(m *message) *verifier {
	return &verifier{proof: m.provider.proof(m), keys: m.provider.secretKeys, tried: map[string]bool{}}
}

func (v *verifier) accepts(s Secret) bool {
	if v.matches != nil && v.matches(s) {
		return true
	}
	return v.knows != nil && slices.ContainsFunc(s.values(v.keys...), func(value []byte) bool {
		known, ok := v.tried[string(value)]
		if !ok {
			known = v.knows(value)
			v.tried[string(value)] = known
		}
		return known
	})
}

// authenticate returns the GitRepos that use m's repository and whose secret
// verifies m. When no GitRepo uses it, the global secret decides.
func authenticate(ctx context.Context, index *Index, m *message) (repos []*Repo, refusal outcome, ok bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), verifyTimeout)
	defer cancel()
	v := newVerifier(m)
	candidates := index.match(m.urls)
	for _, repo := range candidates {
		if ctx.Err() != nil {
			return nil, unavailable("verification took too long: the body is large and its repository has many different secrets"), false
		}
		if v.accepts(repo.Secret) {
			repos = append(repos, repo)
		}
	}
	if len(repos) > 0 || len(candidates) == 0 && v.accepts(index.global) {
		return repos, outcome{}, true
	}
	refusal = unauthorized(m, v)
	refusal.private = explainRefusal(m.provider, index, candidates)
	for _, repo := range candidates[:min(len(candidates), maxMatches)] {
		refusal.claims = append(refusal.claims, repo.Name)
	}
	return nil, refusal, false
}

// testConnection answers a test that names no repository and may be unsigned. If
// it is signed, any configured secret will do, so that the provider's test button
// shows up a mistyped one.
func testConnection(ctx context.Context, index *Index, m *message, d *Delivery) outcome {
	v := newVerifier(m)
	if v.knows == nil {
		return ignored("ping: it is unsigned, so no secret was checked")
	}
	for _, secret := range index.secrets {
		if ctx.Err() == nil && v.accepts(secret) {
			d.Verified = true
			return ignored("ping: the secret is right")
		}
	}
	return unauthorized(m, v)
}

// unauthorized depends on the request alone, so it reveals nothing of the configuration.
func unauthorized(m *message, v *verifier) outcome {
	if v.knows == nil {
		return refused(http.StatusUnauthorized, "the request has no "+m.provider.credential+": set a secret on the webhook")
	}
	return refused(http.StatusUnauthorized, "no webhook secret configured for this repository verifies the "+m.provider.credential)
}

func explainRefusal(p *provider, index *Index, candidates []*Repo) string {
	usable := func(s Secret) bool { return len(s.values(p.secretKeys...))+len(s.values(p.otherKeys...)) > 0 }
	if len(candidates) == 0 {
		if usable(index.global) {
			return "no GitRepo uses this URL, so only the global secret was tried"
		}
		return "no GitRepo uses this URL, and there is no global secret"
	}
	var missing int
	for _, repo := range candidates {
		if !usable(repo.Secret) {
			missing++
		}
	}
	text := "the URL matches " + model.Plural(len(candidates), "GitRepo")
	if missing > 0 {
		text += fmt.Sprintf("; for %d the secret is missing, empty or has none of the keys %s",
			missing, strings.Join(slices.Concat(p.secretKeys, p.otherKeys), ", "))
	}
	return text
}

// signed checks a header that holds prefix and the hex HMAC-SHA256 of content.
// It returns nil when the header is empty.
func signed(header, prefix string, content []byte) func([]byte) bool {
	if header == "" {
		return nil
	}
	digits, hasPrefix := strings.CutPrefix(header, prefix)
	signature, err := hex.DecodeString(digits)
	wellFormed := hasPrefix && err == nil && len(signature) == sha256.Size
	return func(key []byte) bool { return wellFormed && hmac.Equal(signature, mac(key, content)) }
}

// presented checks a secret that is sent as it is. It returns nil for an empty one.
func presented(secret string) func([]byte) bool {
	if secret == "" {
		return nil
	}
	return func(value []byte) bool { return equal([]byte(secret), value) }
}

// either accepts what a or b accepts; both may be nil.
func either(a, b func([]byte) bool) func([]byte) bool {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	default:
		return func(value []byte) bool { return a(value) || b(value) }
	}
}

func mac(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// equal compares in constant time. It hashes first so that lengths do not show.
func equal(a, b []byte) bool {
	x, y := sha256.Sum256(a), sha256.Sum256(b)
	return hmac.Equal(x[:], y[:])
}
