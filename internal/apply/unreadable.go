package apply

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
)

// This file names the field that keeps the API server from reading an object.
// The server's own words are those of its Go types, and may quote the whole object.

// explainUnreadable rewords the refusal of an object that the server could not decode, and returns any other error as it is.
func explainUnreadable(err error, u *unstructured.Unstructured) error {
	reason, unreadable := decodingFault(err)
	if !unreadable {
		return err
	}
	if wrongType := checkTypes(u); wrongType != nil {
		return wrongType
	}
	if fields := unknownFields(reason); len(fields) > 0 {
		reason = fmt.Sprintf("its kind has no field %s: correct it, or set allowUnknownFields in fleet.yaml to have it ignored", strings.Join(fields, " or "))
	}
	return apierrors.NewBadRequest(reason)
}

var unknownField = regexp.MustCompile(`unknown field "([^"]*)"`)

// unknownFields lists those that one of the server's errors or warnings names.
func unknownFields(text string) (fields []string) {
	for _, match := range unknownField.FindAllStringSubmatch(text, -1) {
		fields = append(fields, match[1])
	}
	return fields
}

// checkTypes decodes an object as the server would, and fails as the server does if a value has the wrong
// type. Of a kind that is not built in, it knows only the metadata. It quotes no value, as that may be a secret.
func checkTypes(u *unstructured.Unstructured) error {
	decode := func(object any) error {
		typed, err := scheme.Scheme.New(u.GroupVersionKind())
		if err != nil {
			typed = &metav1.PartialObjectMetadata{}
		}
		data, err := json.Marshal(object)
		if err != nil {
			return err
		}
		return kjson.UnmarshalCaseSensitivePreserveInts(data, typed)
	}
	err := decode(u.Object)
	if err == nil {
		return nil
	}
	path, err := locateFault("", u.Object, err, decode)
	return apierrors.NewBadRequest(strings.TrimPrefix(path, ".") + " " + describeFault(err))
}

// locateFault narrows down the fault that decode has found in value, by decoding each of its parts alone.
func locateFault(path string, value any, fault error, decode func(any) error) (string, error) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			decodeAlone := func(child any) error { return decode(map[string]any{key: child}) }
			if err := decodeAlone(value[key]); err != nil && decode(map[string]any{}) == nil {
				return locateFault(path+"."+key, value[key], err, decodeAlone)
			}
		}
	case []any:
		decodeAlone := func(item any) error { return decode([]any{item}) }
		for i, item := range value {
			if err := decodeAlone(item); err != nil && decode([]any{}) == nil {
				return locateFault(fmt.Sprintf("%s[%d]", path, i), item, err, decodeAlone)
			}
		}
	}
	return path, fault
}

func describeFault(err error) string {
	if errors.Is(err, apiresource.ErrFormatWrong) || errors.Is(err, apiresource.ErrSuffix) || errors.Is(err, apiresource.ErrNumeric) {
		return "must be a quantity, such as 250m or 128Mi"
	}
	if errors.As(err, new(base64.CorruptInputError)) {
		return "must be base64"
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return "cannot be read: " + err.Error()
	}
	switch mismatch.Type.Kind() {
	case reflect.String:
		if mismatch.Value == "object" || mismatch.Value == "array" {
			return "must be text, not a map or a list"
		}
		return "must be text: put its value in quotes"
	case reflect.Bool:
		return "must be true or false, without quotes"
	case reflect.Int32, reflect.Int64:
		return fmt.Sprintf("must be a whole number that fits in %d bits, without quotes", mismatch.Type.Bits())
	case reflect.Slice:
		return "must be a list"
	default:
		return "must be a map"
	}
}
