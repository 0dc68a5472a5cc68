package server

import (
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"sort"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	defaultLimit = 500
	maxLimit     = 5000
)

// paginate cuts a page from items, which must be sorted by key. A cursor is a
// key, so that changes between two pages neither repeat nor skip an item.
func paginate[T any](c echo.Context, items []T, key func(T) string) (status.Page[T], error) {
	return paginateWithout(c, items, key, func(T) bool { return false })
}

// paginateWithout is paginate that passes over the unwanted items.
func paginateWithout[T any](c echo.Context, items []T, key func(T) string, unwanted func(T) bool) (status.Page[T], error) {
	limit := defaultLimit
	if text := c.QueryParam("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > maxLimit {
			return status.Page[T]{}, refuse(http.StatusBadRequest, "limit must be a number from 1 to %d", maxLimit)
		}
	}
	after, err := cursors.DecodeString(c.QueryParam("next"))
	if err != nil {
		return status.Page[T]{}, echo.NewHTTPError(http.StatusBadRequest, "next must be the value that the previous page gave")
	}
	start := sort.Search(len(items), func(i int) bool { return key(items[i]) > string(after) })
	page := status.Page[T]{Items: []T{}}
	for _, item := range items[start:] {
		if unwanted(item) {
			continue
		}
		if len(page.Items) == limit {
			page.Next = cursors.EncodeToString([]byte(key(page.Items[limit-1])))
			break
		}
		page.Items = append(page.Items, item)
	}
	return page, nil
}

var cursors = base64.RawURLEncoding

// newestFirst is a key that sorts later times before earlier ones.
func newestFirst(t time.Time) string { return fmt.Sprintf("%019d", math.MaxInt64-t.UnixNano()) }

func nameKey(n model.Name) string { return n.Namespace + " " + n.Name }
