package render

import (
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/sops"
)

// Size is about how many bytes of memory the output takes.
func (out Output) Size() int64 {
	size := manifest.Size(out.Values) + int64(len(out.Notes))
	for _, o := range slices.Concat(out.CRDs, out.Objects, out.Hooks) {
		size += manifest.Size(o.Object)
	}
	return size
}

// maxGuess keeps a wrong guess from failing a bundle.
const maxGuess = 16 << 20

// GuessSize is a low guess at the Size of a chart's output, from its crds/ folders, which are most of a heavy one's.
func GuessSize(in Input) (size int64) {
	chart, _ := Chart(in)
	for name, data := range chart {
		if strings.Contains("/"+name, "/crds/") {
			size += 2 * int64(len(data))
		}
	}
	return min(size, maxGuess)
}

// PlainCost is about the most memory that it takes to render a bundle that is Plain. It is
// not known for one with patches, since those can copy a part of a document many times.
func PlainCost(in Input) (bytes int64, known bool) {
	for name, data := range in.Files {
		if manifest.HasExtension(name) || sops.MayBeEncrypted(data) {
			bytes += manifest.ParseCost(data)
		}
	}
	return bytes, !slices.ContainsFunc(in.Options.YAML.Overlays, in.overlayPatches)
}

// DecryptCost is about the most memory that it takes to find out which of the files are encrypted.
func DecryptCost(in Input) (bytes int64) {
	for _, name := range candidates(in.Files) {
		bytes = max(bytes, manifest.ParseCost(in.Files[name]))
	}
	return bytes
}
