package redisconn

import (
	"crypto/rand"
	"fmt"

	"github.com/alicebob/miniredis/v2"
)

// Embed starts miniredis in this process, on loopback with a random password.
// Its data lasts until stop is called, which is safe for one machine because
// everything but history is rebuilt from git and the clusters' records.
func Embed() (o Options, stop func(), err error) {
	server, password := miniredis.NewMiniRedis(), rand.Text()
	server.RequireAuth(password)
	server.ClockTTL(true)
	if err := server.StartAddr("127.0.0.1:0"); err != nil {
		return Options{}, nil, fmt.Errorf("start the embedded Redis: %w", err)
	}
	return Options{URL: "redis://" + server.Addr(), Password: password}, server.Close, nil
}
