package outbound

import (
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"
)

func TestWhichURLsAreOnOneServer(t *testing.T) {
	for _, c := range []struct {
		from, to            string
		same, git, redirect bool
	}{
		{"https://a.invalid/x", "https://A.invalid:443/y", true, true, true},
		{"https://a.invalid", "https://a.invalid:8443", false, false, true},
		{"https://a.invalid", "https://sub.a.invalid", false, false, true},
		{"https://a.invalid", "http://a.invalid", false, false, false},
		{"https://a.invalid:8443", "http://a.invalid:8443", false, false, false},
		{"http://a.invalid", "https://a.invalid", false, true, true},
		{"http://a.invalid", "http://b.invalid", false, false, true},
		{"https://a.invalid", "ssh://git@a.invalid", false, true, false},
		{"ssh://git@a.invalid:2222", "https://a.invalid", false, false, true},
	} {
		from, _ := url.Parse(c.from)
		to, _ := url.Parse(c.to)
		same, git, redirect := SameServer(from, to), SameGitServer(from, to), MayRedirect(from, to)
		if same != c.same || git != c.git || redirect != c.redirect {
			t.Errorf("%+v: got %v, %v, %v", c, same, git, redirect)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for value, want := range map[string]struct {
		wait  time.Duration
		valid bool
	}{
		"":                              {0, false},
		"soon":                          {0, false},
		"-5":                            {0, false},
		"0":                             {0, true},
		"90":                            {90 * time.Second, true},
		"18446744073709551615":          {time.Hour, true},
		"Thu, 01 Jan 2026 12:02:00 GMT": {2 * time.Minute, true},
		"Thu, 01 Jan 2026 11:00:00 GMT": {0, true},
		"Fri, 02 Jan 2026 12:00:00 GMT": {time.Hour, true},
	} {
		wait, valid := RetryAfter(http.Header{"Retry-After": {value}}, now, time.Hour)
		if wait != want.wait || valid != want.valid {
			t.Errorf("%q: got %s, %v; want %+v", value, wait, valid, want)
		}
	}
}

func TestEachTrustHasItsOwnConnections(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	transports := NewTransports(Network{}, 0)
	for _, c := range []struct {
		trust    Trust
		accepted bool
	}{{Trust{CABundle: bundle}, true}, {Trust{Insecure: true}, true}, {Trust{}, false}} {
		transport, err := transports.For(c.trust)
		if err != nil {
			t.Fatal(err)
		}
		response, err := (&http.Client{Transport: transport}).Get(server.URL)
		if err == nil {
			_ = response.Body.Close()
		}
		if (err == nil) != c.accepted {
			t.Errorf("%+v: got the error %v", c, err)
		}
	}
	if _, err := transports.For(Trust{CABundle: []byte("not PEM")}); !errors.Is(err, ErrNoCertificate) {
		t.Errorf("got %v", err)
	}
}
