package chartrepo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"go.yaml.in/yaml/v2"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
)

const (
	// indexPartBytes is how much of an index is parsed at a time, since the parser takes twenty times its input.
	indexPartBytes = 256 << 10
	// entryBytes is about what an indexEntry takes.
	entryBytes  = 250
	entriesLine = "entries:\n"
)

var errNotAnIndex = errors.New("not a chart index")

// parseIndex skips malformed entries, which large public indexes do have. The error is errNotAnIndex, or that of the claim in ctx.
func parseIndex(ctx context.Context, data []byte) (*index, error) {
	parsed, err := decodeIndex(data, memory.NewMeter(ctx, "index"))
	if err == nil && parsed.APIVersion == "" && parsed.Entries == nil {
		err = errNotAnIndex
	}
	return parsed, err
}

func decodeIndex(data []byte, meter *memory.Meter) (*index, error) {
	if json.Valid(data) {
		if err := meter.Briefly(entryBytes * int64(bytes.Count(data, []byte("{")))); err != nil {
			return nil, err
		}
		if parsed := new(index); json.Unmarshal(data, parsed) == nil {
			return parsed, nil
		}
	}
	text, err := manifest.Text("", data)
	if err != nil {
		return nil, errNotAnIndex
	}
	parts := splitIndex(text)
	parsed, err := decodeIndexParts(parts, meter)
	if errors.Is(err, errNotAnIndex) && len(parts) > 1 { // An alias, or a quoted text, may reach across a cut.
		meter.Reset()
		return decodeIndexParts([][]byte{text}, meter)
	}
	return parsed, err
}

func decodeIndexParts(parts [][]byte, meter *memory.Meter) (*index, error) {
	parsed := new(index)
	for i, part := range parts {
		if err := meter.Briefly(entryBytes*int64(parsed.size()) + manifest.ParseCost(part)); err != nil {
			return nil, err
		}
		if i > 0 {
			part = slices.Concat([]byte(entriesLine), part)
		}
		if err := yaml.Unmarshal(part, parsed); err != nil && !errors.As(err, new(*yaml.TypeError)) {
			return nil, errNotAnIndex
		}
	}
	return parsed, nil
}

// splitIndex cuts an index that is laid out as Helm writes it, before the names of charts. It leaves any other whole.
func splitIndex(text []byte) (parts [][]byte) {
	head := bytes.Index(text, []byte("\n"+entriesLine))
	if head < 0 {
		return [][]byte{text}
	}
	start, at := 0, head+1+len(entriesLine)
	for line := range bytes.Lines(text[at:]) {
		if line[0] != ' ' && line[0] != '\n' {
			break // The entries have ended.
		}
		if at-start >= indexPartBytes && isChartName(line) {
			parts = append(parts, text[start:at])
			start = at
		}
		at += len(line)
	}
	return append(parts, text[start:])
}

func isChartName(line []byte) bool {
	name, indented := bytes.CutPrefix(line, []byte("  "))
	return indented && bytes.HasSuffix(name, []byte(":\n")) && !bytes.ContainsAny(name, " #")
}
