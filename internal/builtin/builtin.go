// Package builtin knows the fields of Kubernetes' own kinds, as of the version that Pushboat is built with.
package builtin

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
)

// HasGroup reports whether an API group is one of Kubernetes' own, to which no CRD can add a kind.
func HasGroup(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// CheckTypes decodes an object as the API server would, and names the field if a value has the wrong
// type. Of any other kind, it knows only the metadata. It quotes no value, as that may be a secret.
func CheckTypes(u *unstructured.Unstructured) error {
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
	return errors.New(strings.TrimPrefix(path, ".") + " " + describeFault(err))
}

// UnknownFields lists the fields that an object's kind does not have. It finds none in other kinds, or where CheckTypes fails.
func UnknownFields(u *unstructured.Unstructured) (fields []string) {
	typed, err := scheme.Scheme.New(u.GroupVersionKind())
	if err != nil {
		return nil
	}
	data, _ := u.MarshalJSON() // it was read from YAML or JSON
	unknown, _ := kjson.UnmarshalStrict(data, typed, kjson.DisallowUnknownFields)
	for _, err := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](err); ok {
			fields = append(fields, field.FieldPath())
		}
	}
	return fields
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
