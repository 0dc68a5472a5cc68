package bundle

import (
	"crypto/md5" //nolint:gosec // Fleet's names contain MD5 digits; nothing relies on them for security.
	"encoding/hex"
	"path"
	"regexp"
	"strings"
)

const maxNameLength = 53 // Helm's limit for a release name

var (
	oddCharacter = regexp.MustCompile(`[^a-z0-9-]`)
	separators   = regexp.MustCompile(`[^a-z0-9]+`)
)

// ReleaseName returns the name of the bundle's Helm release.
func ReleaseName(bundleName string, o Options) string {
	if o.Helm.ReleaseName != "" {
		return o.Helm.ReleaseName
	}
	return safeName(bundleName)
}

// generatedName names a bundle whose options do not.
func generatedName(repoName string, e Entry) string {
	return safeName(path.Join(repoName, e.Base, strings.TrimSuffix(e.Options, path.Ext(e.Options))))
}

// safeName must give exactly the name that Fleet gives, or taking over a
// cluster would install every release a second time.
func safeName(input string) string {
	name := strings.ReplaceAll(input, "/", "-")
	if oddCharacter.MatchString(name) {
		name += "-" + digits(name, 8)
	}
	name = strings.Trim(separators.ReplaceAllString(strings.ToLower(name), "-"), "-")
	switch {
	case name == "":
		return digits(input, 24)
	case len(name) > maxNameLength:
		return strings.TrimSuffix(name[:47], "-") + "-" + digits(name, 5)
	}
	return name
}

func digits(s string, n int) string {
	sum := md5.Sum([]byte(s)) //nolint:gosec // See the import.
	return hex.EncodeToString(sum[:])[:n]
}
