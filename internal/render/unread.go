package render

import (
	"bytes"
	"maps"
	"path"
	"strings"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/sops"
)

// WithoutUnread returns a bundle's files with those emptied that no rendering reads, and how many bytes that saves.
// Bundles with the same files share them whatever their options, so it goes by the files alone.
func WithoutUnread(files bundle.Files) (kept bundle.Files, saved int) {
	kept = maps.Clone(files)
	for name, data := range files {
		if mayReadOthers(name, data) {
			return files, 0
		}
		if !manifest.HasExtension(name) && !bundle.IsArchive(data) && !NamesCapabilities(data) {
			kept[name] = []byte{}
			saved += len(data)
		}
	}
	return kept, saved
}

// mayReadOthers reports whether a file can make one that is no manifest count. With an
// encrypted file, every other one decides which texts are secret.
func mayReadOthers(name string, data []byte) bool {
	base := path.Base(name)
	isTemplate := strings.Contains("/"+name, "/"+templatesDir)
	patchesOther := isPatch(name) && !manifest.HasExtension(name)
	return base == bundle.ChartFile || base == bundle.KustomizationFile || isTemplate || patchesOther || sops.MayBeEncrypted(data)
}

// NamesCapabilities reports whether a file, if it is a template or one includes it, may ask for the cluster's APIs.
// That goes into the applied digest, whether or not the file is read.
func NamesCapabilities(data []byte) bool { return bytes.Contains(data, []byte(".Capabilities")) }
