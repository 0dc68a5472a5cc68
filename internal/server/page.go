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
	end := min(start+limit, len(items))
	page := status.Page[T]{Items: append([]T{}, items[start:end]...)}
	if end < len(items) {
		page.Next = cursors.EncodeToString([]byte(key(items[end-1])))
	}
	return page, nil
}

var cursors = base64.RawURLEncoding

// newestFirst is a key that sorts later times before earlier ones.
func newestFirst(t time.Time) string { return fmt.Sprintf("%019d", math.MaxInt64-t.UnixNano()) }

func nameKey(n model.Name) string { return n.Namespace + " " + n.Name }
