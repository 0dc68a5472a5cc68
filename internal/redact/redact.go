// Package redact keeps known secret values out of logs, errors and the API.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// minLength spares values so short that masking them would garble every message.
const minLength = 5

// Redactor masks a set of values that may be replaced at any time. The zero
// value masks nothing.
type Redactor struct {
	own atomic.Pointer[valueSet]
	// base is set for a Redactor that With has made.
	base *Redactor
}

// patterns are the texts to mask.
type patterns struct {
	forms    []string
	replacer *strings.Replacer
}

// longValue is the length from which a value's forms are only worked out for a text that could hold it.
// A fleet has thousands of kubeconfigs, whose forms would take hundreds of megabytes.
const longValue = 1024

// valueSet is the values to mask. No form of a value is shorter than the value itself.
type valueSet struct {
	// short will do for a text that is shorter than shortestLong.
	short        *patterns
	shortestLong int
	all          func() *patterns
}

func (v *valueSet) patternsFor(text string) *patterns {
	if len(text) < v.shortestLong {
		return v.short
	}
	return v.all()
}

// Set replaces the values. Their base64, URL and quoted forms are masked too.
func (r *Redactor) Set(values []string) {
	values = slices.Clone(values)
	set := &valueSet{shortestLong: math.MaxInt, all: sync.OnceValue(func() *patterns { return newPatterns(formsOf(values)) })}
	var short []string
	for _, v := range values {
		if len(v) < longValue {
			short = append(short, v)
		} else {
			set.shortestLong = min(set.shortestLong, len(v))
		}
	}
	set.short = newPatterns(formsOf(short))
	r.own.Store(set)
}

func formsOf(values []string) (forms []string) {
	for _, v := range values {
		if len(v) >= minLength {
			forms = append(append(forms, escaped(v)...), encoded(v)...)
		}
	}
	return forms
}

func newPatterns(forms []string) *patterns {
	// Longest first, so that a value which starts with another is masked whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	forms = slices.Compact(forms)
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, Mask)
	}
	return &patterns{forms: forms, replacer: strings.NewReplacer(pairs...)}
}

// With returns a Redactor that masks values as well as r's, in one pass: masking
// one set after the other would show the rest of a secret that contains another.
// Its cost depends on values alone, and with none it returns r.
func (r *Redactor) With(values []string) *Redactor {
	if len(values) == 0 {
		return r
	}
	both := &Redactor{base: r}
	both.Set(values)
	return both
}

// longLine is the length from which one line of a value is worth masking by itself.
const longLine = 8

// WithLines returns the values and their lines, each once. A template may indent a value, and a message may quote one line of it.
func WithLines(values []string) []string {
	all := slices.Clone(values)
	for _, value := range values {
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if len(line) >= longLine || line == strings.TrimSpace(value) {
				all = append(all, line)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// escaped returns v as it appears in plain text, URLs, Go's quotes, the single quotes of a schema's errors, and JSON.
func escaped(v string) []string {
	quoted := strconv.Quote(v)
	quoted = quoted[1 : len(quoted)-1]
	singleQuoted := strings.ReplaceAll(strings.ReplaceAll(quoted, `\"`, `"`), `'`, `\'`)
	inJSON, _ := json.Marshal(v) // a string cannot fail
	return []string{
		v, url.QueryEscape(v), url.PathEscape(v), url.User(v).String(),
		quoted, singleQuoted, string(inJSON[1 : len(inJSON)-1]),
	}
}

// encoded returns v in base64: by itself, and at each of the three offsets that
// it can have in a longer text, such as the user:password of basic auth.
func encoded(v string) []string {
	forms := []string{base64.StdEncoding.EncodeToString([]byte(v))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(v)))
		for offset := range 3 {
			text := encoding.EncodeToString(append(make([]byte, offset), v...))
			// The characters at both ends also hold bits of the neighbours.
			forms = append(forms, text[(8*offset+5)/6:8*(offset+len(v))/6])
		}
	}
	return forms
}

// Text masks the values in s.
func (r *Redactor) Text(s string) string {
	masked := s
	if own := r.own.Load(); own != nil {
		masked = own.patternsFor(s).replacer.Replace(s)
	}
	if r.base == nil {
		return masked
	}
	// Only a text in which both sets mask something needs the costly single pass.
	byBase := r.base.Text(s)
	switch {
	case byBase == s:
		return masked
	case masked == s:
		return byBase
	}
	return newPatterns(r.formsIn(s)).replacer.Replace(s)
}

// Finds reports whether Text would mask anything in s.
func (r *Redactor) Finds(s string) bool { return r.Text(s) != s }

// formsIn lists the patterns that occur in s.
func (r *Redactor) formsIn(s string) (found []string) {
	if r.base != nil {
		found = r.base.formsIn(s)
	}
	if own := r.own.Load(); own != nil {
		for _, form := range own.patternsFor(s).forms {
			if strings.Contains(s, form) {
				found = append(found, form)
			}
		}
	}
	return found
}

// Attr masks a log attribute. It suits slog.HandlerOptions.ReplaceAttr.
func (r *Redactor) Attr(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
		return a
	}
	switch v := a.Value.Any().(type) {
	case slog.Level:
		return a
	case []byte:
		return slog.String(a.Key, r.Text(string(v)))
	default:
		return slog.String(a.Key, r.Text(a.Value.String()))
	}
}
