package main

import (
	"slices"
	"testing"
)

func TestCasesAreChosenByNameOrLetter(t *testing.T) {
	got, err := chooseCases("rename,C,b")
	if want := []string{"rename", "first-deploy", "one-change", "one-push"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for _, list := range []string{"", "Z", "rename,"} {
		if got, err := chooseCases(list); err == nil {
			t.Errorf("%q chose %v", list, got)
		}
	}
}
