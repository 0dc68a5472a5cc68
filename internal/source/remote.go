package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// Remote names a repository, a branch in it, and how to get in.
type Remote struct {
	URL string
	// Branch is a branch's name or a full ref name. Empty means the remote's
	// default branch.
	Branch string
	// Revision is a tag or a commit id. It wins over Branch.
	Revision string
	// Username and Password replace any credentials in an HTTP(S) URL.
	Username, Password string
	// App, unless it is zero, replaces Username and Password.
	App App
	// SSHKey is a private key without a passphrase. KnownHosts is in OpenSSH's
	// format, and must hold the server's key. Only SSH URLs use them.
	SSHKey, KnownHosts []byte
	// CABundle holds PEM certificates, trusted beside the system's.
	CABundle              []byte
	InsecureSkipTLSVerify bool
}

// App is an installation of a GitHub App.
type App struct {
	ID, InstallationID int64
	PrivateKey         []byte // PEM
}

// repository is a checked Remote, without its branch. It prints as its URL,
// which holds no credentials.
type repository struct {
	url                *url.URL
	host               string
	username, password string
	client             *http.Client
	// key covers everything that decides what a caller may see.
	key string
}

func (r *repository) String() string { return r.url.String() }

var (
	defaultPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}
	scpLike      = regexp.MustCompile(`^(?:[^/]*@)?([^@:/]+):`)
)

// Host returns the lower-case host:port that a git URL connects to, for limits
// per server. It returns "" if the URL names none.
func Host(rawURL string) string {
	rawURL = strings.TrimSpace(rawURL)
	if !strings.Contains(rawURL, "://") {
		if m := scpLike.FindStringSubmatch(rawURL); m != nil {
			return strings.ToLower(m[1]) + ":22"
		}
		return ""
	}
	u, err := parseURL(rawURL)
	if err != nil {
		return ""
	}
	return hostPort(u)
}

func hostPort(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// parseURL never quotes a URL that it refuses: there is no telling which part
// of a malformed one is the password.
func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") {
		return nil, errors.New("the repository URL is malformed: write it as https://host/path, with no query, and percent-encode any @ / ? # or % in the credentials or the path's names")
	}
	return u, nil
}

func (g *Git) repository(r Remote) (*repository, error) {
	raw := strings.TrimSpace(r.URL)
	scheme, _, _ := strings.Cut(strings.ToLower(raw), "://")
	if scheme != "http" && scheme != "https" {
		return nil, errors.New("the repository URL must start with https:// or http://: SSH, local paths and other transports are not supported")
	}
	u, err := parseURL(raw)
	if err != nil {
		return nil, err
	}
	repo := &repository{url: u, host: hostPort(u), username: r.Username, password: r.Password}
	if r.Password == "" {
		repo.password, _ = u.User.Password()
	}
	if r.Username == "" {
		repo.username = u.User.Username()
	}
	u.User, u.ForceQuery = nil, false
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")

	trust := digest(string(r.CABundle), fmt.Sprint(r.InsecureSkipTLSVerify))
	repo.key = digest(u.Scheme, repo.host, u.EscapedPath(), repo.username, repo.password, trust)
	var ok bool
	if repo.client, ok = g.clients.get(trust); !ok {
		if repo.client, err = newHTTPClient(r); err != nil {
			return nil, fmt.Errorf("connect to %s: %w", repo, err)
		}
		g.clients.put(trust, repo.client, 1)
	}
	return repo, nil
}

func (r *repository) hasCredentials() bool { return r.username != "" || r.password != "" }

// redact removes the credentials from text that the server wrote.
func (r *repository) redact(text string) string {
	secrets := []string{base64.StdEncoding.EncodeToString([]byte(r.username + ":" + r.password)), r.password}
	// Tokens are also given as the user name, alone or with a fixed password.
	if r.password == "" || len(r.username) >= 16 {
		secrets = append(secrets, r.username)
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
