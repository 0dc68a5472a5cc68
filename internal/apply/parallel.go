package apply

import (
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/kube"
)

// parallel is the number of requests that one deployment may always make at once.
const parallel = 8

// each runs f on every item, a few at a time, and returns the first errors in the items' order.
func each[T any](items []T, f func(T) error) error {
	_, err := collect(items, func(item T) (struct{}, error) { return struct{}{}, f(item) })
	return err
}

// collect is each with a result for every item, in the items' order.
func collect[T, R any](items []T, f func(T) (R, error)) ([]R, error) {
	return collectAtOnce(parallel, items, f)
}

// eachWide is each with as many more items at once as the cluster has requests to spare.
func eachWide[T any](client *kube.Client, items []T, f func(T) error) error {
	_, err := collectWide(client, items, func(item T) (struct{}, error) { return struct{}{}, f(item) })
	return err
}

// collectWide is eachWide with a result for every item.
func collectWide[T, R any](client *kube.Client, items []T, f func(T) (R, error)) ([]R, error) {
	more, giveBack := client.BorrowRequests(len(items) - parallel)
	defer giveBack()
	return collectAtOnce(parallel+more, items, f)
}

func collectAtOnce[T, R any](limit int, items []T, f func(T) (R, error)) ([]R, error) {
	if len(items) == 1 {
		result, err := f(items[0]) // a panic is then the job's to catch
		return []R{result}, err
	}
	results, errs := make([]R, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			defer func() {
				if v := recover(); v != nil {
					errs[i] = fmt.Errorf("internal error: panic: %v", v)
				}
			}()
			results[i], errs[i] = f(item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return results, joinFirst(errs)
}

// joinFirst joins the first few errors that are not nil, and counts the rest.
func joinFirst(errs []error) error {
	const shown = 3
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return nil
	}
	all := errs[0]
	for _, err := range errs[1:min(len(errs), shown)] {
		all = fmt.Errorf("%w; %w", all, err)
	}
	if len(errs) > shown {
		return fmt.Errorf("%w; and %d more", all, len(errs)-shown)
	}
	return all
}
