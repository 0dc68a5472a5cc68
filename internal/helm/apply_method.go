package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
)

const (
	// releaseKey is where a revision's Secret holds it, as JSON that is compressed and then in base64.
	releaseKey = "release"
	// applyMethodField tells Helm 4 whether to upgrade a release with server-side apply. Helm 3's type lacks it.
	applyMethodField = "apply_method"
)

// keepApplyMethod takes a revision as it is stored and as it is to be, and carries applyMethodField over.
func keepApplyMethod(stored, updated []byte) ([]byte, error) {
	before, err := unpackRevision(stored)
	if err != nil || before[applyMethodField] == nil {
		return updated, nil //nolint:nilerr // what does not decode has nothing to keep
	}
	after, err := unpackRevision(updated)
	if err != nil {
		return nil, err
	}
	after[applyMethodField] = before[applyMethodField]
	var packed bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid
	err = errors.Join(json.NewEncoder(compressor).Encode(after), compressor.Close())
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), err
}

func unpackRevision(data []byte) (fields map[string]json.RawMessage, err error) {
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	err = json.NewDecoder(text).Decode(&fields)
	return fields, err
}
