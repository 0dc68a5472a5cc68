package webhook

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"
)

func TestWhichSecretValuesVerify(t *testing.T) {
	rotating := Secret{"token": []byte("new"), "previous-token": []byte("old")}
	eachProvider(t, func(t *testing.T, provider string) {
		for _, c := range []struct {
			stored Secret
			sent   string
			status int
		}{
			{token(secret), "wrong", 401}, {token(secret), "", 401}, {token(secret), secret[:3], 401},
			{nil, "", 401}, {nil, secret, 401}, {token(""), "", 401}, {token("\n"), "", 401}, {token("\n"), "\n", 401},
			{token(secret + "\n"), secret, 202}, {token(secret + "\r\n"), secret, 202}, {token(secret + "\n"), secret + "\n", 202},
			{rotating, "new", 202}, {rotating, "old", 202}, {rotating, "older", 401},
			{Secret{"password": []byte(secret)}, secret, 401},
		} {
			a := newReceiver(c.stored, shop()).push(t, provider, c.sent, pushA)
			if verified := c.status == 202; a.Status != c.status || a.logged.Verified != verified || (len(a.announced) > 0) != verified {
				t.Errorf("stored %q, sent %q: got %+v, want %d", c.stored, c.sent, a, c.status)
			}
		}
	})
}

func TestFleetsKeysServeOnlyTheirProvider(t *testing.T) {
	keys := map[string]string{
		"github": "github", "gitlab": "gitlab", "gogs": "gogs", "gitea": "gogs",
		"bitbucket": "bitbucket", "bitbucket-server": "bitbucket-server", "azure-devops": "azure-password",
	}
	eachProvider(t, func(t *testing.T, provider string) {
		for _, key := range keys {
			for _, prefix := range []string{"", "previous-"} {
				a := newReceiver(Secret{prefix + key: []byte(secret)}, shop()).push(t, provider, secret, pushA)
				if (a.Status == 202) != (key == keys[provider]) {
					t.Errorf("key %s%s: status %d", prefix, key, a.Status)
				}
			}
		}
	})
}

func TestASecretQueuesOnlyItsOwnRepos(t *testing.T) {
	repo := func(name string, own bool, s Secret) Repo {
		return Repo{Name: name, URLs: []string{shopURL}, Branch: "main", OwnSecret: own, Secret: s}
	}
	a, b, missing := repo("a/shop", true, token("a")), repo("b/shop", true, token("b")), repo("c/shop", true, nil)
	r := newReceiver(token("global"), a, b, missing, repo("d/shop", false, nil))
	r.push(t, "github", "a", pushA).want(t, 202, "", Announcement{"a/shop", commitA})
	r.push(t, "github", "global", pushA).want(t, 202, "", Announcement{"d/shop", commitA})
	if reason := r.push(t, "github", "a", update{"refs/heads/dev", commitA}).Reason; strings.Contains(reason, "b/shop") {
		t.Errorf("team A learns of team B: %s", reason)
	}

	a.URLs = []string{"https://git.example.com/a/shop"}
	r = newReceiver(token("global"), a, b, missing)
	r.push(t, "github", "a", pushA).want(t, 401, "")
	known := r.push(t, "github", "global", pushA)
	known.want(t, 401, "signature")
	if !strings.Contains(known.logged.Reason, "for 1 the secret is missing") {
		t.Errorf("logged %q", known.logged.Reason)
	}
	if unknown := newReceiver(nil).push(t, "github", "global", pushA); unknown.Reason != known.Reason {
		t.Errorf("replies reveal which repositories exist: %q, %q", known.Reason, unknown.Reason)
	}
}

func TestIndexIgnoresLaterChangesToItsInput(t *testing.T) {
	repo := manyRepos(1)[0]
	r := newReceiver(nil, repo)
	copy(repo.Secret["token"], "xxxxxx")
	r.push(t, "github", secret, pushA).want(t, 202, "", Announcement{repo.Name, commitA})
}

func TestSharedSecretIsTriedOnce(t *testing.T) {
	var hashes int
	v := verifier{keys: []string{tokenKey}, tried: map[string]bool{}, proof: proof{knows: func([]byte) bool { hashes++; return true }}}
	for _, repo := range manyRepos(100) {
		v.accepts(repo.Secret)
	}
	if hashes != 1 {
		t.Errorf("hashed %d times", hashes)
	}
}

func TestMalformedSignaturesAreRefused(t *testing.T) {
	r := newReceiver(token(secret), shop())
	for provider, name := range map[string]string{"github": "X-Hub-Signature-256", "bitbucket": "X-Hub-Signature", "bitbucket-server": "X-Hub-Signature"} {
		event, body := pushOf(provider, pushA)
		sum := hexMAC(secret, body)
		for _, signature := range []string{"", "sha", "sha256=", sum, "sha512=" + sum, "sha256=" + sum[:62], "sha256=" + sum + "0", "sha256=" + hexMAC(secret, body+" ")} {
			header := sign(provider, event, secret, body)
			header.Set(name, signature)
			r.deliver(t, header, body).want(t, 401, name)
		}
	}
}

func TestGitLabSigningToken(t *testing.T) {
	event, body := pushOf("gitlab", pushA)
	signature := func(key string) string {
		sum, _ := hex.DecodeString(hexMAC(key, "id-1.1700000000."+body))
		return "v1," + base64.StdEncoding.EncodeToString(sum)
	}
	stored := "whsec_" + base64.StdEncoding.EncodeToString([]byte("signing key"))
	for _, c := range []struct {
		stored, timestamp, signature string
		status                       int
	}{
		{stored, "1700000000", signature("signing key"), 202},
		{stored + "\n", "1700000000", signature("other") + " " + signature("signing key"), 202},
		{stored, "1700000001", signature("signing key"), 401},
		{stored, "1700000000", signature("other"), 401},
		{"whsec_", "1700000000", signature(""), 401},
		{"whsec_!", "1700000000", signature(""), 401},
	} {
		header := headers("X-Gitlab-Event", event, "webhook-id", "id-1", "webhook-timestamp", c.timestamp, "webhook-signature", c.signature)
		if a := newReceiver(token(c.stored), shop()).deliver(t, header, body); a.Status != c.status {
			t.Errorf("%+v: got %d", c, a.Status)
		}
	}
}

func TestBitbucketHookUUIDCountsOnlyUnderFleetsKey(t *testing.T) {
	event, body := pushOf("bitbucket", pushA)
	sent := func(uuid string, s Secret) answer {
		return newReceiver(s, shop()).deliver(t, headers("X-Event-Key", event, "X-Hook-UUID", uuid), body)
	}
	sent("1234", Secret{"bitbucket": []byte("{1234}")}).want(t, 202, "", announceA)
	sent("9999", Secret{"bitbucket": []byte("{1234}")}).want(t, 401, "")
	sent("{}", Secret{"bitbucket": []byte("{}")}).want(t, 401, "")
	sent("1234", token("1234")).want(t, 401, "")
}

func TestBasicAuthentication(t *testing.T) {
	event, body := pushOf("azure-devops", pushA)
	r := newReceiver(Secret{"azure-username": []byte("hooks"), "azure-password": []byte(secret)}, shop())
	azure := func(authorization string) answer {
		return r.deliver(t, headers("X-Vss-Subscriptionid", event, "Authorization", authorization), body)
	}
	azure(basic("hooks", secret)).want(t, 202, "", announceA)
	azure(basic("other", secret)).want(t, 401, "")
	azure(basic("hooks", "hooks")).want(t, 401, "")
	azure("").want(t, 401, "has no Basic password")

	event, body = pushOf("bitbucket-server", pushA)
	newReceiver(token(secret), shop()).deliver(t, headers("X-Event-Key", event, "Authorization", basic("any", secret)), body).want(t, 202, "", announceA)
}

func TestPings(t *testing.T) {
	r := newReceiver(nil, manyRepos(1)...)
	_, body := pushOf("github", pushA)
	r.send(t, "github", "ping", secret, body).want(t, 200, "ping: the secret is right")
	r.send(t, "github", "ping", "wrong", body).want(t, 401, "")
	newReceiver(token(secret)).send(t, "github", "ping", secret, body).want(t, 200, "no GitRepo uses")

	const test = `{"test": true}`
	r.deliver(t, headers("X-Event-Key", "diagnostics:ping"), test).want(t, 200, "unsigned")
	r.send(t, "bitbucket-server", "diagnostics:ping", secret, test).want(t, 200, "the secret is right")
	r.send(t, "bitbucket-server", "diagnostics:ping", "wrong", test).want(t, 401, "")
}
