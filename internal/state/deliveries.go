package state

import (
	"context"
	"strings"

	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/webhook"
)

// Verified and refused deliveries are kept apart, so that a stranger cannot
// push the real ones out of the log.
const (
	verifiedKey   = queue.Prefix + "deliveries:verified"
	unverifiedKey = queue.Prefix + "deliveries:unverified"
	maxDeliveries = 500
)

// PutDelivery adds a delivery to the log.
func PutDelivery(tx *queue.Tx, d webhook.Delivery) {
	list := unverifiedKey
	if d.Verified {
		list = verifiedKey
	}
	pushBounded(tx, list, encode(d), maxDeliveries)
}

// Deliveries reads the log, in no particular order.
func (s *Store) Deliveries(ctx context.Context) ([]webhook.Delivery, error) {
	var deliveries []webhook.Delivery
	for _, list := range []string{verifiedKey, unverifiedKey} {
		entries, err := s.rdb.LRange(ctx, list, 0, -1).Result()
		if err != nil {
			return nil, failure(err)
		}
		for _, text := range entries {
			if d, ok := decode[webhook.Delivery](text); ok {
				deliveries = append(deliveries, d)
			}
		}
	}
	return deliveries, nil
}

// DeliveriesOf reads the verified deliveries that may name a commit starting with prefix, newest first.
func (s *Store) DeliveriesOf(ctx context.Context, prefix string) ([]webhook.Delivery, error) {
	entries, err := s.rdb.LRange(ctx, verifiedKey, 0, -1).Result()
	var deliveries []webhook.Delivery
	for _, text := range entries {
		if !strings.Contains(text, `"`+prefix) {
			continue
		}
		if d, ok := decode[webhook.Delivery](text); ok {
			deliveries = append(deliveries, d)
		}
	}
	return deliveries, failure(err)
}
