// Package redact keeps known secret values out of logs, errors and the API.
package redact

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// minLength spares values so short that masking them would garble every message.
const minLength = 5

// Redactor masks a set of values that may be replaced at any time. The zero
// value masks nothing.
type Redactor struct {
	replacer atomic.Pointer[strings.Replacer]
}

// Set replaces the values. Their base64, URL and quoted forms are masked too.
func (r *Redactor) Set(values []string) {
	var forms []string
	for _, v := range values {
		if len(v) < minLength {
			continue
		}
		quoted := fmt.Sprintf("%q", v)
		forms = append(forms, v, url.QueryEscape(v), quoted[1:len(quoted)-1],
			base64.StdEncoding.EncodeToString([]byte(v)),
			base64.RawStdEncoding.EncodeToString([]byte(v)),
			base64.RawURLEncoding.EncodeToString([]byte(v)))
	}
	// Longest first, so that a value which starts with another is masked whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, Mask)
	}
	r.replacer.Store(strings.NewReplacer(pairs...))
}

// Text masks the values in s.
func (r *Redactor) Text(s string) string {
	if replacer := r.replacer.Load(); replacer != nil {
		return replacer.Replace(s)
	}
	return s
}

// Attr masks a log attribute. It suits slog.HandlerOptions.ReplaceAttr.
func (r *Redactor) Attr(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); a.Key != slog.LevelKey && (kind == slog.KindString || kind == slog.KindAny) {
		return slog.String(a.Key, r.Text(a.Value.String()))
	}
	return a
}
