package apply

import (
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/builtin"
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

// checkTypes fails as the server does if a value has the wrong type, but makes no request.
func checkTypes(u *unstructured.Unstructured) error {
	if err := builtin.CheckTypes(u); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}
