package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"time"
)

var webhook = channel{name: "webhook", keys: []string{"url", "signingKey"}, limits: ownServer, request: webhookRequest}

// webhookRequest signs the time of each attempt with the body, so that a receiver can refuse replays.
func webhookRequest(secret map[string]string, m message, now time.Time) request {
	body, timestamp := encode(m), strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret["signingKey"]))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return request{body: body, header: http.Header{
		"X-Pushboat-Event":     {string(m.Event)},
		"X-Pushboat-Delivery":  {m.ID},
		"X-Pushboat-Timestamp": {timestamp},
		"X-Pushboat-Signature": {"sha256=" + hex.EncodeToString(mac.Sum(nil))},
	}}
}
