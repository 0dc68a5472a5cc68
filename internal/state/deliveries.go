package state

import (
	"context"
	"strings"

	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/webhook"
)

// Verified and refused deliveries are kept apart, so that a stranger cannot
// push the real ones out of the log. So are those that claim to be for a GitRepo,
// which are the few that a wrong secret causes, from whatever else reaches the port.
const (
	verifiedKey   = queue.Prefix + "deliveries:verified"
	unverifiedKey = queue.Prefix + "deliveries:unverified"
	claimingKey   = queue.Prefix + "deliveries:claiming"
	maxDeliveries = 500
)

// PutDelivery adds a delivery to the log.
func PutDelivery(tx *queue.Tx, d webhook.Delivery) {
	list := unverifiedKey
	switch {
	case d.Verified:
		list = verifiedKey
	case len(d.Claims) > 0:
		list = claimingKey
	}
	pushBounded(tx, list, encode(d), maxDeliveries)
}

// Deliveries reads the log, in no particular order.
func (s *Store) Deliveries(ctx context.Context) ([]webhook.Delivery, error) {
	return s.deliveries(ctx, verifiedKey, claimingKey, unverifiedKey)
}

// ClaimingDeliveries reads the deliveries that named the URL of some GitRepo, and that no secret verified.
func (s *Store) ClaimingDeliveries(ctx context.Context) ([]webhook.Delivery, error) {
	return s.deliveries(ctx, claimingKey)
}

func (s *Store) deliveries(ctx context.Context, lists ...string) ([]webhook.Delivery, error) {
	var deliveries []webhook.Delivery
	for _, list := range lists {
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
