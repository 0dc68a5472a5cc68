// Package lru is a cache that forgets what was used longest ago.
package lru

import (
	"container/list"
	"sync"
)

// Cache is a concurrent map that bounds the total cost of its values. It always
// keeps the newest value, whatever that costs.
type Cache[K comparable, V any] struct {
	mu     sync.Mutex
	budget int
	spent  int
	order  list.List
	items  map[K]*list.Element
}

type item[K comparable, V any] struct {
	key   K
	value V
	cost  int
}

// New returns an empty Cache.
func New[K comparable, V any](budget int) *Cache[K, V] {
	return &Cache[K, V]{budget: budget, items: map[K]*list.Element{}}
}

// Get reports whether the key is there, and counts as a use.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.items[key]
	if !ok {
		return value, false
	}
	c.order.MoveToFront(e)
	return e.Value.(item[K, V]).value, true
}

// Put adds or replaces a value.
func (c *Cache[K, V]) Put(key K, value V, cost int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.items[key]; ok {
		c.remove(e)
	}
	c.items[key] = c.order.PushFront(item[K, V]{key, value, cost})
	c.spent += cost
	for c.spent > c.budget && c.order.Len() > 1 {
		c.remove(c.order.Back())
	}
}

// Delete removes a key, if it is there.
func (c *Cache[K, V]) Delete(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.items[key]; ok {
		c.remove(e)
	}
}

func (c *Cache[K, V]) remove(e *list.Element) {
	gone := c.order.Remove(e).(item[K, V])
	delete(c.items, gone.key)
	c.spent -= gone.cost
}
