package templating

import (
	"bytes"

	"github.com/pushboat/pushboat/internal/manifest"
)

// ParsedCRDs spares a chart that is rendered for many clusters the parsing of its crds/ folders, which are
// often most of it. Renderings that share one get the same objects, and must neither change them nor run at once.
type ParsedCRDs map[string]crdFile

// crdFile is a parsed file of a crds/ folder.
type crdFile struct {
	data     []byte
	objects  []manifest.Object
	warnings []manifest.Problem
	skipped  []manifest.Skipped
}

// parse keeps nothing if p is nil.
func (p ParsedCRDs) parse(file string, data []byte) (parsed crdFile, err error) {
	if known, ok := p[file]; ok && bytes.Equal(known.data, data) {
		return known, nil
	}
	parsed.data = data
	if parsed.objects, parsed.warnings, err = manifest.Parse(file, data); err != nil {
		return crdFile{}, err
	}
	if len(parsed.objects) == 0 {
		parsed.skipped = manifest.Skip(file, data)
	}
	if p != nil {
		p[file] = parsed
	}
	return parsed, nil
}
