package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"
)

// quiet drops a server's complaints about the connections of programs that are stopped on purpose.
var quiet = log.New(io.Discard, "", 0)

// send returns the body of a 2xx reply.
func send(ctx context.Context, client *http.Client, method, url string, header http.Header, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.200s", method, request.URL.Path, response.Status, strings.TrimSpace(string(data)))
	}
	return data, err
}

func (s *stage) get(url string) ([]byte, error) {
	return send(s.ctx, http.DefaultClient, http.MethodGet, url, nil, "")
}
