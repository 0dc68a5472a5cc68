package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/pushboat/pushboat/internal/githubapp"
	"github.com/pushboat/pushboat/internal/outbound"
)

// Remote names a repository, a commit in it, and how to get in.
type Remote struct {
	URL string
	// Branch is a branch's name or a full ref name. Empty means the remote's
	// default branch.
	Branch string
	// Revision is a full commit id, a tag, or failing that a branch. It wins
	// over Branch.
	Revision string
	// KnownCommit, if set, has been read from this repository before. As a Revision, it is then not looked for among the tags.
	KnownCommit string
	// Username and Password replace any credentials in an HTTP(S) URL.
	Username, Password string
	// BearerToken, unless it is empty, replaces Username and Password.
	BearerToken string
	// App, unless it is zero, replaces all three.
	App githubapp.App
	// SSHKey is a private key without a passphrase. KnownHosts is in OpenSSH's
	// format, and must hold the server's key. Only SSH URLs use them.
	SSHKey, KnownHosts []byte
	// CABundle holds PEM certificates, trusted beside the system's.
	CABundle              []byte
	InsecureSkipTLSVerify bool
}

// WithoutCredentials keeps only what r names and whom it trusts. A login in its URL stays.
func (r Remote) WithoutCredentials() Remote {
	return Remote{
		URL: r.URL, Branch: r.Branch, Revision: r.Revision,
		KnownHosts: r.KnownHosts, CABundle: r.CABundle, InsecureSkipTLSVerify: r.InsecureSkipTLSVerify,
	}
}

// repository is a checked Remote. It prints as its URL, which holds no credentials.
type repository struct {
	address
	host string
	// access is the Remote's credentials and trust, with those of its URL.
	access Remote
	// key covers everything that decides what a caller may see.
	key string

	client *http.Client      // for HTTP
	app    *githubapp.Tokens // for HTTP; may be nil
	ssh    *sshDialer        // for SSH
}

func (g *Git) repository(r Remote) (*repository, error) {
	a, err := parseAddress(r.URL)
	if err != nil {
		return nil, err
	}
	return g.repositoryAt(a, r)
}

func (g *Git) repositoryAt(a address, access Remote) (*repository, error) {
	access.URL, access.Branch, access.Revision, access.KnownCommit = "", "", "", ""
	repo := &repository{address: a, host: outbound.HostPort(a.url), access: access}
	var err error
	if a.isSSH() {
		repo.key = digest("ssh", repo.host, a.url.User.Username(), a.url.Path, string(access.SSHKey), string(access.KnownHosts))
		repo.ssh, err = g.newSSHDialer(access)
	} else {
		err = g.prepareHTTP(repo)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", repo, err)
	}
	return repo, nil
}

// withLoginOf fills in the credentials that an HTTP(S) URL holds.
func (r Remote) withLoginOf(a address) Remote {
	if !a.isSSH() {
		passwordInURL, _ := a.user.Password()
		r.Username = cmp.Or(r.Username, a.user.Username())
		r.Password = cmp.Or(r.Password, passwordInURL)
	}
	return r
}

func (g *Git) prepareHTTP(repo *repository) error {
	repo.access = repo.access.withLoginOf(repo.address)
	access := repo.access

	transport, err := g.transports.For(outbound.Trust{CABundle: access.CABundle, Insecure: access.InsecureSkipTLSVerify})
	if err != nil {
		return err
	}
	repo.client = &http.Client{CheckRedirect: checkRedirect, Transport: transport}

	trust := digest(string(access.CABundle), fmt.Sprint(access.InsecureSkipTLSVerify))
	username, password := access.Username, access.Password
	switch {
	case !access.App.IsZero():
		if repo.app, err = g.appTokens(repo); err != nil {
			return err
		}
		username, password = "\x00app", repo.app.Key()
	case strings.ContainsFunc(access.BearerToken, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New(`bearerToken must be the token alone, on one line and without "Bearer"`)
	case access.BearerToken != "":
		username, password = "\x00bearer", access.BearerToken
	}
	repo.key = digest(repo.url.Scheme, repo.host, repo.url.EscapedPath(), username, password, trust)
	return nil
}

func (r *repository) hasCredentials() bool {
	return !r.access.App.IsZero() || r.access.BearerToken != "" || r.access.Username != "" || r.access.Password != ""
}

// authorize gives a request the repository's credentials, if it has any.
func (r *repository) authorize(req *http.Request) error {
	switch {
	case r.app != nil:
		token, err := r.appToken(req.Context())
		if err != nil {
			return err
		}
		req.SetBasicAuth(appUser, token)
	case r.access.BearerToken != "":
		req.Header.Set("Authorization", "Bearer "+r.access.BearerToken)
	case r.hasCredentials():
		req.SetBasicAuth(r.access.Username, r.access.Password)
	}
	return nil
}

// list asks the server for the wanted refs, and may get more.
func (r *repository) list(ctx context.Context, p protocol, wanted refPrefixes) (*listing, error) {
	if r.isSSH() {
		return r.listSSH(ctx, p, wanted)
	}
	return r.listHTTP(ctx, p, wanted)
}

// listMore is list for a server that has just answered in version 2.
func (r *repository) listMore(ctx context.Context, l *listing, wanted refPrefixes) (*listing, error) {
	if r.isSSH() {
		return r.listSSH(ctx, version2, wanted)
	}
	return l.with(wanted, func(message []byte) (*answer, error) { return r.send(ctx, l, message) })
}

// send makes a request of the server that gave a listing. The caller closes the answer.
func (r *repository) send(ctx context.Context, l *listing, message []byte) (*answer, error) {
	if r.isSSH() {
		return r.requestSSH(ctx, l.protocol, message)
	}
	return r.request(ctx, l.protocol, l.url.JoinPath("git-upload-pack"), message)
}

// redact removes the credentials from text that the server wrote.
func (r *repository) redact(text string) string {
	username, password := r.access.Username, r.access.Password
	if r.app != nil {
		username, password = appUser, r.app.Latest()
	}
	if !r.hasCredentials() {
		return text
	}
	secrets := []string{r.access.BearerToken}
	if username != "" || password != "" {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(username+":"+password)), password)
	}
	// Tokens are also given as the user name, alone or with a fixed password.
	if password == "" || len(username) >= 16 {
		secrets = append(secrets, username)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// digest returns 32 hex digits that identify the list of parts.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
