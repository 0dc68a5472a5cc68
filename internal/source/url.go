package source

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pushboat/pushboat/internal/outbound"
)

var (
	knownSchemes = []string{"http", "https", "ssh", "git", "file"}
	// A single letter before the colon is a Windows drive, and a second colon
	// names one of git's remote helpers.
	scpLike = regexp.MustCompile(`^(?:([\w.+~@-]+)@)?(\w[\w.-]+|\[[0-9a-fA-F:.]+\]):([^:@][^@]*)$`)

	// No error quotes a URL that it refuses: there is no telling which part of a
	// malformed one is the password.
	errMalformedURL = errors.New("the repository URL is malformed: write it as https://host/path, ssh://user@host:port/path or user@host:path, with no query, and percent-encode any @ / ? # or % in the credentials or the path's names")
	errTransport    = errors.New("the repository URL must start with https://, http:// or ssh://, or have the form user@host:path: local paths and other transports are not supported")
)

// An address is a URL of an allowed transport. It prints without credentials.
type address struct {
	// url has the scheme ssh for an scp-style address, whose path may be relative.
	url *url.URL
	scp bool
	// user is what the URL held. url keeps only the name to log in with over SSH.
	user *url.Userinfo
}

func parseAddress(raw string) (address, error) {
	raw = strings.TrimSpace(raw)
	var a address
	scheme, _, isURL := strings.Cut(strings.ToLower(raw), "://")
	m := scpLike.FindStringSubmatch(raw)
	switch {
	case isURL && (scheme == "https" || scheme == "http" || scheme == "ssh"):
		u, err := url.Parse(raw)
		if err != nil || !wellFormed(u) {
			return a, errMalformedURL
		}
		a = address{url: u, user: u.User}
	case isURL || m == nil:
		return a, errTransport
	case m[1] == "" && slices.Contains(knownSchemes, strings.ToLower(m[2])): // A URL that lacks a slash, such as https:/host.
		return a, errMalformedURL
	default:
		a = address{url: &url.URL{Scheme: "ssh", Host: m[2], Path: m[3]}, scp: true, user: url.User(m[1])}
	}
	u := a.url
	u.User = nil
	u.ForceQuery = false
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	if !a.isSSH() {
		return a, nil
	}
	if _, ok := a.user.Password(); ok {
		return address{}, errors.New("an SSH URL takes no password: give a private key instead")
	}
	// The path becomes an argument of a command on the server.
	if u.Path == "" || strings.HasPrefix(u.Path, "-") || strings.ContainsFunc(u.Path, unicode.IsControl) {
		return address{}, errMalformedURL
	}
	u.User = url.User(cmp.Or(a.user.Username(), "git"))
	return a, nil
}

// wellFormed is false also when a /, ? or # in the password has pushed the rest of it into another part of the URL.
func wellFormed(u *url.URL) bool {
	return u.Hostname() != "" && u.RawQuery == "" && u.Fragment == "" && !strings.Contains(u.EscapedPath(), "@")
}

func (a address) isSSH() bool { return a.url.Scheme == "ssh" }

// split returns the address up to the root of its path, and the rest.
func (a address) split() (root, rest string) {
	if !a.scp {
		rest = strings.TrimPrefix(a.url.EscapedPath(), "/")
		return (&url.URL{Scheme: a.url.Scheme, User: a.url.User, Host: a.url.Host, Path: "/"}).String(), rest
	}
	root = a.url.User.Username() + "@" + a.url.Host + ":"
	if rest, absolute := strings.CutPrefix(a.url.Path, "/"); absolute {
		return root + "/", rest
	}
	return root, a.url.Path
}

func (a address) String() string {
	root, rest := a.split()
	return root + rest
}

// follow resolves a submodule's URL. As in git, a relative one starts from the
// repository itself, and not from the folder that holds it.
func (a address) follow(link string) (address, error) {
	if !strings.HasPrefix(link, "./") && !strings.HasPrefix(link, "../") {
		return parseAddress(link)
	}
	root, rest := a.split()
	rest = path.Join(rest, link)
	if rest == ".." || strings.HasPrefix(rest, "../") {
		return address{}, errors.New("its relative URL leads above the root of the server")
	}
	return parseAddress(root + rest)
}

// Host returns the lower-case host:port that a git URL connects to, for limits
// per server. It returns "" if the URL cannot be fetched.
func Host(rawURL string) string {
	a, err := parseAddress(rawURL)
	if err != nil {
		return ""
	}
	return outbound.HostPort(a.url)
}
