package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
)

const secret = `hunter <2>/"é"&?~~~`

func TestEveryFormIsMasked(t *testing.T) {
	var r Redactor
	r.Set([]string{secret})
	inJSON, _ := json.Marshal(secret)
	for text, want := range map[string]string{
		"a " + secret + " b":                              "a [redacted] b",
		fmt.Sprintf("%q", secret):                         `"[redacted]"`,
		string(inJSON):                                    `"[redacted]"`,
		url.QueryEscape(secret):                           Mask,
		url.PathEscape(secret):                            Mask,
		url.UserPassword("me", secret).String():           "me:[redacted]",
		base64.StdEncoding.EncodeToString([]byte(secret)): Mask,
	} {
		if got := r.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestSecretInsideLongerBase64IsMasked(t *testing.T) {
	var r Redactor
	r.Set([]string{secret})
	for _, before := range []string{"", ":", "a:", "ab:"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			got := r.Text(encoding.EncodeToString([]byte(before + secret + "\n")))
			if !strings.Contains(got, Mask) || len(got) > len(Mask)+10 {
				t.Errorf("after %q: %q", before, got)
			}
		}
	}
}

func TestALongValueIsMaskedInEveryFormAndBesideShortOnes(t *testing.T) {
	long := secret + strings.Repeat("0123456789\n", longValue/10)
	var r Redactor
	r.Set([]string{secret, long, long + "more"})
	for _, form := range formsOf([]string{long}) {
		if got := r.Text(form); got != Mask {
			t.Errorf("%d bytes became %.40q", len(form), got)
		}
	}
	if got := r.Text(secret + " " + long + "more"); got != Mask+" "+Mask {
		t.Errorf("got %.40q", got)
	}
}

func TestSetReplacesTheValues(t *testing.T) {
	var r Redactor
	const text = "old-secret abc token1 token1-long"
	if got := r.Text(text); got != text {
		t.Errorf("the zero value gave %q", got)
	}
	r.Set([]string{"old-secret"})
	r.Set([]string{"", "abc", "token1", "token1-long"})
	if got := r.Text(text); got != "old-secret abc [redacted] [redacted]" {
		t.Errorf("got %q", got)
	}
}

func TestWithMasksASecretThatContainsAnotherWhole(t *testing.T) {
	var r Redactor
	r.Set([]string{"postgres-Xk29", "admin", "git-token"})
	both := r.With([]string{"postgres", "my-admin-Q7", "from-values"})
	for text, want := range map[string]string{
		"postgres:postgres-Xk29": "[redacted]:[redacted]",
		"admin:my-admin-Q7":      "[redacted]:[redacted]",
		"a git-token":            "a [redacted]",
		"a from-values":          "a [redacted]",
		"neither":                "neither",
	} {
		if got := both.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
	if r.Text("from-values") == Mask || r.With(nil) != &r {
		t.Error("With changed its receiver, or copied it for nothing")
	}
}

func TestLogsAreMasked(t *testing.T) {
	var r Redactor
	r.Set([]string{secret})
	var out bytes.Buffer
	log := slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{ReplaceAttr: r.Attr}))
	log.With("with", secret).Warn(secret, "error", errors.New(secret), "level", secret, "bytes", []byte(secret),
		"list", []string{secret}, slog.Group("group", "inner", secret), "count", 3)
	if got := out.String(); strings.Count(got, Mask) != 7 || !strings.Contains(got, `"level":"WARN"`) || !strings.Contains(got, `"count":3`) {
		t.Errorf("got %s", got)
	}
}

func TestValueIsMaskedAsASchemaErrorQuotesIt(t *testing.T) {
	var r Redactor
	r.Set([]string{"it's \"secret\"\n"})
	if got := r.Text(`at '/password': 'it\'s "secret"\n' does not match`); got != "at '/password': '[redacted]' does not match" {
		t.Error(got)
	}
}
