package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
)

const (
	// maxRefs is the most refs that one payload may hold.
	maxRefs = 10000
	// maxValues allows each of those refs a few fields.
	maxValues = 16 * maxRefs
)

var errTooManyRefs = fmt.Errorf("it lists more than %d refs", maxRefs)

// parse decodes a payload with a Parse method of go-playground/webhooks. Those
// are used without secrets: their checks are missing or unsafe for several
// providers, and know nothing of rotation.
func parse[P any, E ~string](method func(*http.Request, ...E) (any, error), eventHeader string, event E, payload []byte) (P, error) {
	r := &http.Request{Method: http.MethodPost, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(payload))}
	if eventHeader != "" {
		r.Header.Set(eventHeader, string(event))
	}
	decoded, err := method(r, event)
	typed, ok := decoded.(P)
	if err == nil && !ok {
		err = fmt.Errorf("it is not a %s event", event)
	}
	return typed, err
}

// keepFields returns the JSON with only the named keys. The library fails a whole
// push over one date that it cannot read, and makes large structs of long commit
// lists; neither matters to Pushboat.
func keepFields(payload []byte, keys []string) ([]byte, error) {
	f := fieldFilter{decoder: json.NewDecoder(bytes.NewReader(payload)), keys: keys}
	f.decoder.UseNumber()
	value, err := f.value()
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

type fieldFilter struct {
	decoder *json.Decoder
	keys    []string
	kept    int
}

func (f *fieldFilter) value() (any, error) {
	if f.kept++; f.kept > maxValues {
		return nil, errTooManyRefs
	}
	token, err := f.decoder.Token()
	switch token {
	case json.Delim('{'):
		return f.object()
	case json.Delim('['):
		return f.array()
	default:
		return token, err
	}
}

func (f *fieldFilter) object() (map[string]any, error) {
	object := map[string]any{}
	for f.decoder.More() {
		token, err := f.decoder.Token()
		if err != nil {
			return nil, err
		}
		if key, _ := token.(string); slices.Contains(f.keys, key) {
			object[key], err = f.value()
		} else {
			err = f.decoder.Decode(&skipped{})
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := f.decoder.Token()
	return object, err
}

func (f *fieldFilter) array() ([]any, error) {
	array := []any{}
	for f.decoder.More() {
		if len(array) == maxRefs {
			return nil, errTooManyRefs
		}
		item, err := f.value()
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := f.decoder.Token()
	return array, err
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// describeJSONError speaks of the payload rather than of Go's types.
func describeJSONError(err error) error {
	var mistyped *json.UnmarshalTypeError
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &mistyped):
		return fmt.Errorf("the field %q cannot be a JSON %s", mistyped.Field, mistyped.Value)
	case errors.As(err, &syntax):
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.Offset, err)
	default:
		return err
	}
}
