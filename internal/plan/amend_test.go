package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

func TestAmendGivesWhatAFullPlanWould(t *testing.T) {
	options := []string{
		"", "", "", "", "defaultNamespace: other", "paused: true", "dependsOn: [{name: a}]", "rolloutStrategy: {maxUnavailable: 1}",
		"targetCustomizations: [{clusterName: eu, doNotDeploy: true}]", "targetCustomizations: [{clusterName: us, namespace: own}]",
		"overrideTargets: [{clusterName: us}]", "helm: {repo: 'https://charts.example.com', chart: web}",
	}
	random, amended, refused := rand.New(rand.NewPCG(1, 1)), 0, 0
	for range 400 {
		w := newWorld(t, "a", "b", "c", "d")
		var names []string
		edit := func() {
			for _, i := range random.Perm(3)[:1+random.IntN(2)] {
				name := []string{"b", "c", "d"}[i]
				names = append(names, name)
				w.setBundle(name, options[random.IntN(len(options))])
			}
		}
		w.commit(edit)
		w.settle()
		if slices.ContainsFunc(slices.Collect(maps.Keys(w.Desired)), func(s model.Slot) bool {
			return model.ConditionOf(w.Desired[s], w.Observed[s]).State != model.Ready
		}) {
			continue
		}

		names, w.Commit, w.Previous.Generation = nil, "next", w.out.Generation
		edit()
		few, before := w.Input, w.Desired
		few.Scan.Bundles = slices.DeleteFunc(slices.Clone(few.Scan.Bundles), func(b bundle.Bundle) bool { return !slices.Contains(names, b.Name) })
		few.Desired, few.Observed = maps.Clone(few.Desired), maps.Clone(few.Observed)
		maps.DeleteFunc(few.Desired, func(s model.Slot, _ model.Desired) bool { return !slices.Contains(names, s.Bundle) })
		maps.DeleteFunc(few.Observed, func(s model.Slot, _ model.Observed) bool { return !slices.Contains(names, s.Bundle) })
		out, ok := Amend(few)
		if !ok {
			refused++
			continue
		}
		amended++
		got := maps.Clone(before)
		maps.Copy(got, out.Desired)
		if w.plan(); !reflect.DeepEqual(got, w.Desired) {
			t.Fatalf("after a change of %v:\n%v\nbut a full plan gives\n%v", names, fmt.Sprint(got), fmt.Sprint(w.Desired))
		}
		for hash := range out.Parts {
			if w.out.Parts[hash] == nil {
				t.Fatalf("a full plan lacks the spec %s", out.Parts[hash])
			}
		}
	}
	if amended < 30 || refused < 30 {
		t.Errorf("%d were amended and %d refused, which shows too little", amended, refused)
	}
}
