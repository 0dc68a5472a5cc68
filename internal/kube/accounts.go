package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/outside"
)

// DefaultAgentNamespace holds the service accounts of a Cluster that names no other.
const DefaultAgentNamespace = "cattle-fleet-system"

// defaultAccount, if it exists, is impersonated by the bundles that name no other, as in Fleet.
const defaultAccount = "fleet-default"

type accountCache struct {
	mu     sync.Mutex
	answer map[string]account // by namespace
}

type account struct {
	user string
	// forbidden means that the cluster would not say whether it exists.
	forbidden bool
	at        time.Time
}

func userName(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// User returns the user name of a service account, which must exist.
func (c *Client) User(ctx context.Context, namespace, name string) (string, error) {
	_, err := c.Core.ServiceAccounts(namespace).Get(As(ctx, ""), name, metav1.GetOptions{})
	if err != nil && !apierrors.IsForbidden(err) { // one may be allowed to impersonate it, and not to read it
		return "", fmt.Errorf("serviceAccount %s in namespace %s: %w", name, namespace, err)
	}
	return userName(namespace, name), nil
}

// DefaultUser returns the user name of the default service account, or "" if
// there is none. The answer is no older than maxAge. Where the account may not
// be read, it is taken to exist if it is the user who acted last.
func (c *Client) DefaultUser(ctx context.Context, namespace, last string, maxAge time.Duration) (string, error) {
	found, err := c.defaultAccount(ctx, namespace, maxAge)
	if found.forbidden && last == userName(namespace, defaultAccount) {
		return last, nil
	}
	return found.user, err
}

func (c *Client) defaultAccount(ctx context.Context, namespace string, maxAge time.Duration) (account, error) {
	defer outside.Wait(ctx)() // also for another job's answer
	c.accounts.mu.Lock()
	defer c.accounts.mu.Unlock()
	if known, ok := c.accounts.answer[namespace]; ok && time.Since(known.at) < maxAge {
		return known, nil
	}
	found := account{at: time.Now()}
	_, err := c.Core.ServiceAccounts(namespace).Get(As(ctx, ""), defaultAccount, metav1.GetOptions{})
	switch {
	case err == nil:
		found.user = userName(namespace, defaultAccount)
	case apierrors.IsForbidden(err):
		found.forbidden = true
	case !apierrors.IsNotFound(err):
		return account{}, fmt.Errorf("look for the service account %s: %w", defaultAccount, err)
	}
	c.accounts.answer = map[string]account{namespace: found}
	return found, nil
}
