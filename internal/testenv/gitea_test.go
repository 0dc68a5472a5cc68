package testenv_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestGitea(t *testing.T) {
	t.Parallel()
	gitea := testenv.Gitea(t)
	public, private := gitea.Repo(t, "team/shop"), gitea.PrivateRepo(t, "team/vault")

	var delivered atomic.Value
	delivered.Store("")
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("secret"))
		mac.Write(body)
		if r.Header.Get("X-Gitea-Event") == "push" && r.Header.Get("X-Gitea-Signature") == hex.EncodeToString(mac.Sum(nil)) {
			delivered.Store(string(body))
		}
	}))
	t.Cleanup(receiver.Close)
	gitea.AddWebhook(private, receiver.URL, "secret")
	commit := private.Commit(map[string]string{"file": "text"})

	t.Run("sends signed webhooks", func(t *testing.T) {
		testenv.Eventually(t, time.Minute, func() error {
			if body, _ := delivered.Load().(string); !strings.Contains(body, commit) {
				return errors.New("no signed delivery names the commit")
			}
			return nil
		})
	})

	t.Run("hides private repositories", func(t *testing.T) {
		const refs = "/info/refs?service=git-upload-pack"
		check(t, testenv.GetOK(public.URL+refs))
		wantError(t, testenv.GetOK(private.URL+refs), "401")
	})

	t.Run("serves git over SSH", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "known_hosts")
		check(t, os.WriteFile(file, gitea.KnownHosts, 0o600))
		hostKeys, err := knownhosts.New(file)
		check(t, err)
		key, err := ssh.ParsePrivateKey(gitea.SSHKey)
		check(t, err)
		client, err := ssh.Dial("tcp", gitea.SSHAddr, &ssh.ClientConfig{
			User: "git", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: hostKeys,
		})
		check(t, err)
		defer client.Close()
		session, err := client.NewSession()
		check(t, err)
		session.Stdin = strings.NewReader("0000")
		refs, err := session.CombinedOutput("git-upload-pack '/team/vault.git'")
		if !strings.Contains(string(refs), commit+" refs/heads/main") {
			t.Fatalf("the listing is %q, error %v", refs, err)
		}
	})
}
