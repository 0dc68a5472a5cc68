package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"
)

// smallBody bounds the body of a write that carries no list.
const smallBody = 4 << 10

// decode reads all that a write was given into request, which an empty body leaves alone.
// Most fields narrow what a write covers, so one that is misspelt or misplaced must
// not pass for none: a query, an unknown field and a second value are errors.
func decode(c echo.Context, limit int64, request any) error {
	if c.QueryString() != "" {
		return errors.New("it has a query")
	}
	body := json.NewDecoder(http.MaxBytesReader(c.Response(), c.Request().Body, limit))
	body.DisallowUnknownFields()
	if err := body.Decode(request); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := body.Token(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("its body has more than one value"))
	}
	return nil
}

// badRequest answers an error of decode, unless that has a status already. want describes a good body.
func badRequest(err error, want string) error {
	if _, ok := errors.AsType[*echo.HTTPError](err); ok {
		return err
	}
	return refuse(http.StatusBadRequest, "the request must have no query, and %s: %.200v", want, err)
}

// each is a list in a request that is checked one element at a time, up to the first
// error. Decoded whole, a list of empty elements would take fifty times its size.
type each[T any] func(T) error

// UnmarshalJSON calls the function with each element.
func (visit each[T]) UnmarshalJSON(data []byte) error {
	list := json.NewDecoder(bytes.NewReader(data))
	list.DisallowUnknownFields()
	if start, err := list.Token(); err != nil || start == nil {
		return err
	} else if start != json.Delim('[') {
		return errors.New("a list must be in square brackets")
	}
	for list.More() {
		var element T
		if err := list.Decode(&element); err != nil {
			return err
		}
		if err := visit(element); err != nil {
			return err
		}
	}
	return nil
}
