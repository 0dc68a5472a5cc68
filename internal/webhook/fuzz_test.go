package webhook

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Whatever the headers, a sender who lacks the secret queues nothing.
func FuzzDetection(f *testing.F) {
	for _, p := range providers {
		event, body := pushOf(p.name, pushA)
		var lines strings.Builder
		_ = sign(p.name, event, "wrong", body).Write(&lines)
		f.Add(lines.String(), body)
	}
	r := newReceiver(token(hexMAC("not in", "the corpus")), shop())
	f.Fuzz(func(t *testing.T, lines, body string) {
		header := http.Header{}
		for line := range strings.Lines(lines) {
			name, value, _ := strings.Cut(line, ":")
			header.Add(name, strings.TrimSpace(value))
		}
		a := r.deliver(t, header, body)
		unsignedPing := a.Status == 200 && a.logged.Event == "diagnostics:ping"
		if a.logged.Verified || len(a.announced) > 0 || len(a.Repos) > 0 || a.Status != 400 && a.Status != 401 && !unsignedPing {
			t.Errorf("got %+v", a)
		}
	})
}

// A signature verifies for the stored secret and the signed body, and for no other.
func FuzzVerification(f *testing.F) {
	for i := range providers {
		f.Add(uint8(i), secret, secret, "")
		f.Add(uint8(i), secret+"\n", secret, " ")
		f.Add(uint8(i), "", "", "")
	}
	f.Fuzz(func(t *testing.T, which uint8, stored, sent, appended string) {
		p := providers[int(which)%len(providers)]
		event, body := pushOf(p.name, pushA)
		m := &message{provider: p, header: sign(p.name, event, sent, body), body: []byte(body + appended), payload: []byte(body + appended)}

		same := func(a, b string) bool { return a == b && appended == "" }
		if p == gitlabProvider || p == azureProvider { // these sign nothing
			same = func(a, b string) bool { return a == b }
		} else if strings.Contains(stored+sent, "\x00") { // HMAC pads keys with zeros
			same = func(a, b string) bool { return hexMAC(a, body+appended) == hexMAC(b, body) }
		}
		trimmed := strings.TrimRight(stored, "\r\n")
		want := trimmed != "" && (same(stored, sent) || same(trimmed, sent))
		if got := newVerifier(m).accepts(token(stored)); got != want {
			t.Errorf("%s: verified is %v, want %v", p.name, got, want)
		}
	})
}

// A verified payload of any shape gets a proper reply, and only hashes are passed on.
func FuzzPayload(f *testing.F) {
	for i, p := range providers {
		_, body := pushOf(p.name, pushA, update{"refs/tags/v1", zeros})
		f.Add(uint8(i), body)
	}
	r := newReceiver(token(secret), shop())
	hash := regexp.MustCompile(`^(|[0-9a-f]{40}|[0-9a-f]{64})$`)
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		p := providers[int(which)%len(providers)]
		event, _ := pushOf(p.name, pushA)
		a := r.send(t, p.name, event, secret, body)
		// 401 is for a form, where the signature belongs over the JSON inside.
		if !slices.Contains([]int{200, 202, 400, 401}, a.Status) || (a.Status == 202) != (len(a.announced) == 1) {
			t.Fatalf("got %+v", a)
		}
		if a.Status == 202 && !hash.MatchString(a.announced[0].Commit) {
			t.Errorf("announced %v", a.announced)
		}
	})
}

// Any text is safe to match, and the spellings of one repository share a key.
func FuzzURLMatching(f *testing.F) {
	for _, group := range spellings {
		f.Add(group[len(group)-1], "host.example", "o/r")
	}
	plainHost := regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,99}$`)
	plainPath := regexp.MustCompile(`^[a-z0-9_~-]{1,40}(/[a-z0-9_~-]{1,40}){0,5}$`)
	f.Fuzz(func(t *testing.T, raw, host, path string) {
		urlKey(raw)
		cloneURLsOfPage(raw)
		if shown := withoutCredentials(raw); strings.ContainsAny(shown, "@?#") {
			t.Errorf("%q is shown as %q", raw, shown)
		}
		if !plainHost.MatchString(host) || !plainPath.MatchString(path) {
			return
		}
		want := urlKey("https://" + host + "/" + path)
		for _, other := range []string{
			"git@" + host + ":" + path + ".git",
			"ssh://deploy@" + host + ":2222/" + path + "/",
			strings.ToUpper("http://u:p@" + host + "/" + path + ".git"),
		} {
			if got := urlKey(other); got != want {
				t.Errorf("%q has the key %q, want %q", other, got, want)
			}
		}
	})
}
