package testenv

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// GetOK returns nil when a GET of url is answered with 200.
func GetOK(url string) error { return getOK(http.DefaultClient, url) }

func getOK(client *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return send(client, request)
}

// send returns nil when request is answered with a 2xx status.
func send(client *http.Client, request *http.Request) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s: %s", request.Method, request.URL, response.Status, body)
	}
	return err
}
