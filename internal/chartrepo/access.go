package chartrepo

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Access is how to get in to chart servers. The zero value is anonymous.
type Access struct {
	Username, Password string
	// BearerToken serves charts in git over HTTP, where it replaces the password.
	BearerToken string
	// SSHKey and KnownHosts serve charts in git over SSH.
	SSHKey, KnownHosts []byte
	// URLRegex must match the start of a URL for any of these credentials
	// to be used there. If it is empty they never are.
	URLRegex string
	// CABundle holds PEM certificates, trusted beside the system's.
	CABundle              []byte
	InsecureSkipTLSVerify bool
	// BasicHTTP speaks to OCI registries without TLS.
	BasicHTTP bool
}

const pathsKey = "secrets-path.yaml"

// AccessFor returns what a GitRepo grants the bundle in bundleDir.
func AccessFor(s *config.Snapshot, repo *config.Repo, bundleDir string) (Access, error) {
	var access Access
	var err error
	spec := repo.Spec
	switch {
	case spec.HelmSecretNameForPaths != "":
		if access, err = accessByPath(s, repo, bundleDir); err != nil {
			return Access{}, fmt.Errorf("helmSecretNameForPaths: %w", err)
		}
	case spec.HelmSecretName != "":
		if access, err = accessBySecret(s, repo); err != nil {
			return Access{}, fmt.Errorf("helmSecretName: %w", err)
		}
	}
	access.URLRegex = spec.HelmRepoURLRegex
	if _, err := newGrant(access); err != nil {
		return Access{}, err
	}
	access.InsecureSkipTLSVerify = access.InsecureSkipTLSVerify || spec.InsecureSkipTLSVerify
	if len(spec.CABundle) > 0 {
		access.CABundle = slices.Concat(access.CABundle, []byte("\n"), spec.CABundle)
	}
	// Fleet's Helm Secrets hold no host keys. A missing git Secret is the fetch's to report.
	if git, err := s.GitSecret(repo); err == nil && len(access.KnownHosts) == 0 {
		access.KnownHosts = git.Data["known_hosts"]
	}
	return access, nil
}

func accessBySecret(s *config.Snapshot, repo *config.Repo) (Access, error) {
	secret, err := s.Secret(repo.Namespace, repo.Spec.HelmSecretName)
	if err != nil {
		return Access{}, err
	}
	data := secret.Data
	access := Access{
		Username: trimLineEnd(string(data["username"])), Password: trimLineEnd(string(data["password"])),
		BearerToken: strings.TrimSpace(string(data[config.BearerTokenKey])),
		SSHKey:      data["ssh-privatekey"], KnownHosts: data["known_hosts"], CABundle: data["cacerts"],
	}
	for key, flag := range map[string]*bool{"insecureSkipVerify": &access.InsecureSkipTLSVerify, "basicHTTP": &access.BasicHTTP} {
		value := cmp.Or(strings.TrimSpace(string(data[key])), "false")
		if *flag, err = strconv.ParseBool(value); err != nil {
			return Access{}, fmt.Errorf("the key %s of the Secret %s/%s must be true or false", key, repo.Namespace, secret.Name)
		}
	}
	return access, nil
}

// trimLineEnd drops the line ending that a Secret made from a file tends to have.
func trimLineEnd(value string) string { return strings.TrimRight(value, "\r\n") }

// pathEntry is one value of secrets-path.yaml.
type pathEntry struct {
	Username           string `yaml:"username"`
	Password           string `yaml:"password"`
	BearerToken        string `yaml:"bearerToken"`
	CABundle           string `yaml:"caBundle"`
	SSHPrivateKey      string `yaml:"sshPrivateKey"`
	InsecureSkipVerify bool   `yaml:"insecureSkipVerify"`
	BasicHTTP          bool   `yaml:"basicHTTP"`
}

func accessByPath(s *config.Snapshot, repo *config.Repo, dir string) (Access, error) {
	secret, err := s.Secret(repo.Namespace, repo.Spec.HelmSecretNameForPaths)
	if err != nil {
		return Access{}, err
	}
	name := repo.Namespace + "/" + secret.Name
	data, ok := secret.Data[pathsKey]
	if !ok {
		return Access{}, fmt.Errorf("the Secret %s has no key %q", name, pathsKey)
	}
	text, err := manifest.CleanYAML(pathsKey+" in the Secret "+name, data)
	if err != nil {
		return Access{}, err
	}
	var entries map[string]pathEntry
	// The parser's own message would quote the Secret.
	if yaml.Unmarshal(text, &entries) != nil {
		return Access{}, fmt.Errorf("%s in the Secret %s must be YAML that maps folders to username, password, bearerToken, caBundle, sshPrivateKey, insecureSkipVerify and basicHTTP", pathsKey, name)
	}
	key, ok := matchFolder(slices.Sorted(maps.Keys(entries)), dir)
	if !ok {
		return Access{}, nil
	}
	entry := entries[key]
	access := Access{
		Username: trimLineEnd(entry.Username), Password: trimLineEnd(entry.Password), KnownHosts: secret.Data["known_hosts"],
		BearerToken: strings.TrimSpace(entry.BearerToken), InsecureSkipTLSVerify: entry.InsecureSkipVerify, BasicHTTP: entry.BasicHTTP,
	}
	if access.CABundle, err = base64.StdEncoding.DecodeString(entry.CABundle); err != nil {
		return Access{}, fmt.Errorf("the caBundle for %s in the Secret %s is not base64", key, name)
	}
	if access.SSHKey, err = base64.StdEncoding.DecodeString(entry.SSHPrivateKey); err != nil {
		return Access{}, fmt.Errorf("the sshPrivateKey for %s in the Secret %s is not base64", key, name)
	}
	return access, nil
}

// matchFolder returns the key that names dir, else the first glob that matches it.
func matchFolder(keys []string, dir string) (string, bool) {
	clean := func(p string) string { return path.Clean(strings.TrimLeft(p, "/")) }
	dir = clean(dir)
	for _, key := range keys {
		if clean(key) == dir {
			return key, true
		}
	}
	for _, key := range keys {
		if ok, _ := path.Match(clean(key), dir); ok {
			return key, true
		}
	}
	return "", false
}

// grant is a checked Access.
type grant struct {
	Access
	pattern *regexp.Regexp // nil if there is no URLRegex
	// key covers everything that decides what a caller may see.
	key string
}

func newGrant(a Access) (_ grant, err error) {
	var pattern *regexp.Regexp
	if a.URLRegex != "" {
		if pattern, err = regexp.Compile(a.URLRegex); err != nil {
			return grant{}, fmt.Errorf("helmRepoURLRegex: %w", err)
		}
	}
	trust := digest(string(a.CABundle), strconv.FormatBool(a.InsecureSkipTLSVerify))
	key := digest(a.Username, a.Password, string(a.SSHKey), string(a.KnownHosts), a.URLRegex, trust, strconv.FormatBool(a.BasicHTTP))
	if a.BearerToken != "" {
		key = digest(key, a.BearerToken)
	}
	return grant{a, pattern, key}, nil
}

func (a Access) hasPassword() bool { return a.Username != "" || a.Password != "" }

func (a Access) hasGitCredentials() bool {
	return a.hasPassword() || a.BearerToken != "" || len(a.SSHKey) > 0
}

// matches reports whether the pattern matches the start of address.
func (g grant) matches(address string) bool {
	if g.pattern == nil {
		return false
	}
	at := g.pattern.FindStringIndex(address)
	return at != nil && at[0] == 0
}

// admits reports whether credentials may go to u. It ignores the user and the
// query, and refuses "..", so that no URL can pass for another.
func (g grant) admits(u *url.URL) bool {
	// Artifactory spells out the port in its indexes.
	short := *u
	if u.Scheme == "https" {
		short.Host = strings.TrimSuffix(u.Host, ":443")
	}
	return !hasDotDot(u) && (g.matches(display(u)) || g.matches(display(&short)))
}

func hasDotDot(u *url.URL) bool { return slices.Contains(strings.Split(u.Path, "/"), "..") }

// withheld explains why the credentials did not go to address.
func (g grant) withheld(address string) string {
	if g.pattern == nil {
		return "the credentials were withheld, because the GitRepo sets no helmRepoURLRegex: set one that matches " + address
	}
	return "the credentials were withheld, because helmRepoURLRegex does not match " + address
}

// display returns u without the parts that may hold secrets.
func display(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }
