package source

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pushboat/pushboat/internal/outbound"
	"github.com/pushboat/pushboat/internal/testenv"
)

func newKey(t *testing.T) (ssh.Signer, []byte) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	return signer, pem.EncodeToMemory(block)
}

// serveTCP calls serve for each connection to a new loopback address.
func serveTCP(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// dialOnly sends connections for made-up names to loopback servers, and refuses all others.
func dialOnly(routes map[string]string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if routes[address] == "" {
			return nil, errors.New("no route to " + address)
		}
		return new(net.Dialer).DialContext(ctx, network, routes[address])
	}
}

// sshStandIn is a stand-in for sshd that has the shell run the real git.
type sshStandIn struct {
	addr     string
	key      []byte
	hostKeys atomic.Pointer[[]ssh.Signer]
	// keyExchange, if set, is the only one that it offers.
	keyExchange atomic.Pointer[string]
	// oldProtocol makes it drop GIT_PROTOCOL, as sshd does by default.
	oldProtocol atomic.Bool
	// sent counts the bytes of git's output.
	commands, sent atomic.Int64
}

func newSSHStandIn(t *testing.T) *sshStandIn {
	t.Helper()
	user, key := newKey(t)
	host, _ := newKey(t)
	s := &sshStandIn{key: key}
	s.hostKeys.Store(&[]ssh.Signer{host})
	s.addr = serveTCP(t, func(conn net.Conn) {
		config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
				return nil, errors.New("unknown key")
			}
			return &ssh.Permissions{}, nil
		}}
		if only := s.keyExchange.Load(); only != nil {
			config.KeyExchanges = []string{*only}
		}
		for _, key := range *s.hostKeys.Load() {
			config.AddHostKey(key)
		}
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for request := range channels {
			s.run(t.Context(), request)
		}
	})
	return s
}

func (s *sshStandIn) run(ctx context.Context, session ssh.NewChannel) {
	channel, requests, err := session.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	var line struct{ Command string }
	var variable struct{ Name, Value string }
	request := <-requests
	if request != nil && request.Type == "env" {
		_ = ssh.Unmarshal(request.Payload, &variable)
		request = <-requests
	}
	if request == nil || ssh.Unmarshal(request.Payload, &line) != nil || request.Reply(true, nil) != nil {
		return
	}
	s.commands.Add(1)
	cmd := exec.CommandContext(ctx, "sh", "-c", strings.Replace(line.Command, "git-", "git ", 1))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	if variable.Name == "GIT_PROTOCOL" && !s.oldProtocol.Load() {
		cmd.Env = append(cmd.Env, "GIT_PROTOCOL="+variable.Value)
	}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(countingWriter{httptest.NewRecorder(), &s.sent}, channel), channel.Stderr()
	stdin, _ := cmd.StdinPipe()
	go func() { _, _ = io.Copy(stdin, channel); _ = stdin.Close() }()
	_ = cmd.Run()
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(cmd.ProcessState.ExitCode())}))
}

func (s *sshStandIn) knownAs(host string) []byte {
	return []byte(knownhosts.Line([]string{host}, (*s.hostKeys.Load())[0].PublicKey()))
}

func (s *sshStandIn) remote(repo *testenv.Repo) Remote {
	return Remote{URL: "ssh://git@" + s.addr + repo.BareDir, SSHKey: s.key, KnownHosts: s.knownAs(s.addr)}
}

func wantLasting(t *testing.T, err error, texts ...string) {
	t.Helper()
	wantError(t, err, texts...)
	var unavailable *UnavailableError
	if errors.As(err, &unavailable) {
		t.Errorf("%q passes for an outage", err)
	}
}

func TestSSHOnGitea(t *testing.T) {
	gitea := testenv.Gitea(t)
	repo := gitea.PrivateRepo(t, "team/shop")
	g, r := newGit(t, GitOptions{}), Remote{URL: gitea.SSHURL(repo), SSHKey: gitea.SSHKey, KnownHosts: gitea.KnownHosts}
	_, _, err := tryTip(t, g, r)
	wantLasting(t, err, "is empty")

	old := repo.Commit(map[string]string{"app1/data": "old"})
	files := noisyFiles(20, 3000)
	for range 3 {
		files["app1/data"] += "more"
		wantTip(t, g, r, repo.Commit(files), files)
	}
	r.Revision = old
	wantTip(t, g, r, old, map[string]string{"app1/data": "old"})
	r.Revision = strings.Repeat("a", 40)
	_, _, err = tryTip(t, g, r)
	wantLasting(t, err, "that it was pushed")
	_, _, err = tryTip(t, g, Remote{URL: repo.URL, Username: gitea.Username, Password: gitea.Password, Revision: r.Revision})
	wantLasting(t, err, "that it was pushed")

	r.URL += "x"
	_, _, err = tryTip(t, g, r)
	wantLasting(t, err, "check the URL")
}

func TestHostKeysAreStrict(t *testing.T) {
	server, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	commit := repo.Commit(nil)
	g, r := newGit(t, GitOptions{}), server.remote(repo)
	wantTip(t, g, r, commit, nil)

	next, _ := newKey(t)
	server.hostKeys.Store(&[]ssh.Signer{next})
	line, before := string(server.knownAs(server.addr)), server.commands.Load()
	for knownHosts, want := range map[string]string{
		string(r.KnownHosts):                    "has changed",
		"":                                      "is unknown",
		string(server.knownAs("127.0.0.1:1")):   "is unknown",
		"junk":                                  "known_hosts is malformed",
		"@revoked " + line + "\n" + line + "\n": "revoked",
	} {
		r.KnownHosts = []byte(knownHosts)
		_, _, err := tryTip(t, g, r)
		wantLasting(t, err, want, ssh.FingerprintSHA256(next.PublicKey()))
		if want != "revoked" {
			wantError(t, err, line)
		}
	}
	if server.commands.Load() != before {
		t.Error("a command ran on a server that was refused")
	}

	_, key, _ := strings.Cut(line, " ")
	for _, knownHosts := range []string{line, "\uFEFF# ours\r\n  " + line + "\r\n", knownhosts.HashHostname(knownhosts.Normalize(server.addr)) + " " + key} {
		r.KnownHosts = []byte(knownHosts)
		wantTip(t, g, r, commit, nil)
	}
}

func TestAnyOneOfAServersKeysWillDo(t *testing.T) {
	server, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	commit := repo.Commit(nil)
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	rsaKey, err := ssh.NewSignerFromKey(private)
	check(t, err)
	edKey, _ := newKey(t)
	authority, _ := newKey(t)
	certificate := &ssh.Certificate{Key: edKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"127.0.0.1"}, ValidBefore: ssh.CertTimeInfinity}
	check(t, certificate.SignCert(rand.Reader, authority))
	certified, err := ssh.NewCertSigner(certificate, edKey)
	check(t, err)
	server.hostKeys.Store(&[]ssh.Signer{rsaKey, edKey, certified})

	g, r := newGit(t, GitOptions{}), server.remote(repo)
	for marker, key := range map[string]ssh.Signer{"": rsaKey, " ": edKey, "@cert-authority ": authority} {
		r.KnownHosts = []byte(marker + knownhosts.Line([]string{server.addr}, key.PublicKey()))
		wantTip(t, g, r, commit, nil)
	}
}

func TestSSHKeyFaultsAreNamed(t *testing.T) {
	server, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	commit := repo.Commit(nil)
	g, r := newGit(t, GitOptions{}), server.remote(repo)
	r.SSHKey = bytes.ReplaceAll(bytes.TrimSpace(server.key), []byte("\n"), []byte("\r\n  "))
	wantTip(t, g, r, commit, nil)

	stranger, strangersKey := newKey(t)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(ed25519.NewKeyFromSeed(make([]byte, 32)), "", []byte("word"))
	check(t, err)
	for key, want := range map[string]string{
		"":                                 "needs a private key",
		"ssh-ed25519 AAAA":                 "is not one in OpenSSH or PEM form",
		string(pem.EncodeToMemory(locked)): "has a passphrase",
		string(strangersKey):               "refused the SSH key " + ssh.FingerprintSHA256(stranger.PublicKey()),
	} {
		// The commit is in the cache, but not for this key.
		r.SSHKey = []byte(key)
		wantLasting(t, g.Read(t.Context(), r, Tip{Ref: "refs/heads/main", Commit: commit}, func(Checkout) error { return nil }), want)
	}
}

func TestSCPStyleURLWithQuotesInItsPath(t *testing.T) {
	server, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "it's $HOME!")
	commit := repo.Commit(nil)
	g := newGit(t, GitOptions{Network: outbound.Network{Dial: dialOnly(map[string]string{"git.test:22": server.addr}), Proxy: noProxy}})
	wantTip(t, g, Remote{URL: "deploy@Git.test:" + repo.BareDir, SSHKey: server.key, KnownHosts: server.knownAs("git.test")}, commit, nil)
}

func TestSilentSSHServerTimesOut(t *testing.T) {
	addr := serveTCP(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	_, key := newKey(t)
	_, _, err := tryTip(t, newGit(t, GitOptions{ListTimeout: 100 * time.Millisecond}), Remote{URL: "ssh://" + addr + "/r", SSHKey: key})
	var unavailable *UnavailableError
	if !errors.As(err, &unavailable) || !errors.Is(err, errTimeout) {
		t.Fatalf("got %v, want a timeout", err)
	}
}

func TestAnyOneSoundKeyExchangeWillDo(t *testing.T) {
	server, repo := newSSHStandIn(t), testenv.GitServer(t).Repo(t, "shop")
	commit := repo.Commit(nil)
	g, r := newGit(t, GitOptions{}), server.remote(repo)
	for _, only := range []string{"diffie-hellman-group-exchange-sha256", "diffie-hellman-group16-sha512", "curve25519-sha256@libssh.org", "diffie-hellman-group14-sha1"} {
		server.keyExchange.Store(&only)
		wantTip(t, g, r, commit, nil)
	}
	server.keyExchange.Store(new("diffie-hellman-group1-sha1"))
	_, _, err := tryTip(t, g, r)
	wantLasting(t, err, "no common algorithm for key exchange", "diffie-hellman-group1-sha1")
}
