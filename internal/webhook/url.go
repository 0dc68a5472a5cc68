package webhook

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

const maxURL = 2048

// hostAliases maps the public services' other host names to their main one.
var hostAliases = map[string]string{
	"ssh.github.com":          "github.com",
	"www.github.com":          "github.com",
	"altssh.gitlab.com":       "gitlab.com",
	"altssh.bitbucket.org":    "bitbucket.org",
	"ssh.dev.azure.com":       azureHost,
	"vs-ssh.visualstudio.com": azureHost,
}

// urlKey reduces every spelling of a repository's URL to one "host/path", or to
// "" when raw is no such URL. Two repositories that share a key cost at most a
// needless look at git, so it errs towards matching.
func urlKey(raw string) string {
	host, path := splitURL(raw)
	host = cmp.Or(hostAliases[host], host)
	if org, ok := strings.CutSuffix(host, ".visualstudio.com"); ok {
		host, path = azureHost, slices.Insert(path, 0, org)
	}
	switch {
	case host == azureHost:
		path = azurePath(path)
	case len(path) == 3 && path[0] == "scm": // Bitbucket Data Center over HTTP
		path = path[1:]
	}
	if host == "" || len(path) == 0 {
		return ""
	}
	return host + "/" + strings.Join(path, "/")
}

// splitURL returns the host and path segments, in lower case and without ".git",
// of a URL or of git's short form for SSH, user@host:path.
func splitURL(raw string) (host string, segments []string) {
	if len(raw) > maxURL {
		return "", nil
	}
	_, rest, hasScheme := strings.Cut(strings.TrimSpace(raw), "://")
	if !hasScheme {
		rest = strings.TrimSpace(raw)
	}
	authority, path, _ := strings.Cut(rest, "/")
	authority = authority[strings.LastIndexByte(authority, '@')+1:]

	// What follows the host's colon is a port, or in the short form the path's start.
	var afterHost string
	if address, tail, ok := strings.Cut(authority, "]"); ok {
		host, afterHost = address+"]", strings.TrimPrefix(tail, ":")
	} else {
		host, afterHost, _ = strings.Cut(authority, ":")
	}
	if !hasScheme {
		path = afterHost + "/" + path
	}

	path = cutQuery(path)
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	path = strings.TrimSuffix(strings.TrimRight(strings.ToLower(path), "/"), ".git")
	return strings.TrimSuffix(strings.ToLower(host), "."), strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// withoutCredentials drops a URL's user, password and query. It works on the
// text, because a URL that does not parse can hold a password too.
func withoutCredentials(raw string) string {
	scheme, rest, ok := strings.Cut(raw, "://")
	if !ok || strings.ContainsAny(scheme, ":@/?#") {
		scheme, rest = "", raw
	} else {
		scheme += "://"
	}
	start, end := strings.LastIndexByte(rest, '@')+1, len(cutQuery(rest))
	if start > end { // the "@" ends an odd password or sits in the query: neither side is safe
		return scheme
	}
	return scheme + rest[start:end]
}

func cutQuery(s string) string {
	if i := strings.IndexAny(s, "?#"); i >= 0 {
		return s[:i]
	}
	return s
}
