package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"unsafe"

	"github.com/tidwall/gjson"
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
	f := fieldFilter{keys: keys, out: make([]byte, 0, 512)}
	f.add(view(payload), 0)
	if f.kept > maxValues {
		return nil, errTooManyRefs
	}
	return f.out, nil
}

// view reads a payload, which peek has shown to be valid JSON, without copying it. Its strings share the payload's memory.
func view(payload []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(payload), len(payload)))
}

// maxDepth is deeper than any field that is read.
const maxDepth = 12

type fieldFilter struct {
	keys []string
	kept int
	out  []byte
}

func (f *fieldFilter) add(value gjson.Result, depth int) {
	f.kept++
	switch {
	case value.Type != gjson.JSON:
		f.out = append(f.out, value.Raw...)
	case depth == maxDepth:
		f.out = append(f.out, "null"...)
	case value.IsArray():
		f.addMembers(value, depth, "[]")
	default:
		f.addMembers(value, depth, "{}")
	}
}

func (f *fieldFilter) addMembers(value gjson.Result, depth int, brackets string) {
	f.out = append(f.out, brackets[0])
	members, isObject := 0, brackets == "{}"
	value.ForEach(func(key, member gjson.Result) bool {
		if isObject && !slices.Contains(f.keys, key.Str) {
			return true
		}
		members++
		if members > maxRefs {
			f.kept = maxValues
		}
		if members > 1 {
			f.out = append(f.out, ',')
		}
		if isObject {
			f.out = append(append(f.out, key.Raw...), ':')
		}
		f.add(member, depth+1)
		return f.kept <= maxValues
	})
	f.out = append(f.out, brackets[1])
}

// describeJSONError speaks of the payload rather than of Go's types.
func describeJSONError(err error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %q cannot be a JSON %s", mistyped.Field, mistyped.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.Offset, err)
	}
	return err
}
