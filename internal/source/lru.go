package source

import (
	"container/list"
	"sync"
)

// lru is a concurrent map that bounds the total cost of its values. It always
// keeps the newest value, whatever that costs.
type lru[K comparable, V any] struct {
	mu     sync.Mutex
	budget int
	spent  int
	order  list.List
	items  map[K]*list.Element
}

type lruItem[K comparable, V any] struct {
	key   K
	value V
	cost  int
}

func newLRU[K comparable, V any](budget int) *lru[K, V] {
	return &lru[K, V]{budget: budget, items: map[K]*list.Element{}}
}

func (c *lru[K, V]) get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.items[key]
	if !ok {
		return value, false
	}
	c.order.MoveToFront(e)
	return e.Value.(lruItem[K, V]).value, true
}

func (c *lru[K, V]) put(key K, value V, cost int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.items[key]; ok {
		c.remove(e)
	}
	c.items[key] = c.order.PushFront(lruItem[K, V]{key, value, cost})
	c.spent += cost
	for c.spent > c.budget && c.order.Len() > 1 {
		c.remove(c.order.Back())
	}
}

func (c *lru[K, V]) remove(e *list.Element) {
	item := c.order.Remove(e).(lruItem[K, V])
	delete(c.items, item.key)
	c.spent -= item.cost
}
