package main

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// lateFinalizer stands for the finalizer of a slow operator.
const lateFinalizer = "chaos.example.com/late"

// delayDeletion puts a finalizer on an object, drops the object from git, and clears the finalizer some steps later.
func (s *storm) delayDeletion() string {
	c, victim := pick(s.random, s.clusters), s.victim()
	name := "the finalizer of " + victim.name + " on " + c.name
	if victim == (ref{}) || s.down(name) {
		return ""
	}
	must(s.t, c.setFinalizers(victim, `["`+lateFinalizer+`"]`))
	s.drop(victim)
	s.later(name, longestFault-s.random.IntN(longestFault/2), func() {
		must(s.t, c.clearFinalizer(victim))
		s.journal.note("%s is cleared", name)
	})
	return victim.name + " on " + c.name
}

func (c *cluster) clearFinalizer(r ref) (err error) {
	c.record(r, time.Now(), func(last change) bool {
		err = c.setFinalizers(r, "null")
		return last.late // whoever missed the deletion misses its end too
	})
	return err
}

// setFinalizers does nothing to an object that has yet to reach the cluster, or is on its way out.
func (c *cluster) setFinalizers(r ref, list string) error {
	patch := []byte(`{"metadata":{"finalizers":` + list + `}}`)
	_, err := c.objects(r.kind).Patch(context.Background(), r.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "operator"})
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}
