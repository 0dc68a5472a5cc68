package model

import "time"

// RetryAfter is a server's request to be left alone.
type RetryAfter struct {
	// Server is words for it, such as "git server example.com".
	Server string    `json:"server"`
	Until  time.Time `json:"until"`
}
