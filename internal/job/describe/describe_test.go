package describe

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/redact"
)

func configMapEntry(i int) apply.Entry {
	return apply.Entry{Ref: model.Ref{Version: "v1", Kind: "ConfigMap", Namespace: "shop", Name: fmt.Sprintf("map-%04d", i)}}
}

func configMap(value string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"value": value}}}
}

func TestAHugeBundleStillShowsTheObjectThatItsStateNames(t *testing.T) {
	record := &apply.Record{}
	for i := range 3 * maxObjects {
		record.Objects = append(record.Objects, configMapEntry(i))
	}
	last := record.Objects[len(record.Objects)-1]
	chosen := choose(record, model.Observed{Health: model.Condition{State: model.Drifted, Message: last.String() + " is missing"}}, maxObjects)
	if len(chosen) != maxObjects || chosen[0] != last {
		t.Errorf("%d objects were chosen, of which the first is %v", len(chosen), chosen[0])
	}
}

func TestAnAnswerStaysWithinItsBytesAndSaysWhatItLeavesOut(t *testing.T) {
	const secret = "a-secret-that-must-not-be-cut-in-half"
	mask := diff.NewMasker(&redact.Redactor{}, []string{secret}, nil)
	long := strings.Repeat("<"+secret+">\n", 3000)
	for name, c := range map[string]struct {
		message  string
		allShown bool
	}{"long differences": {"changed", true}, "long messages too": {long, false}} {
		t.Run(name, func(t *testing.T) {
			f := findings{unread: 7}
			for i := range 80 {
				f.objects = append(f.objects, object{
					Reading: apply.Reading{Entry: configMapEntry(i)}, condition: model.Condition{State: model.Drifted, Message: c.message},
					difference: apply.Difference{Fields: []string{"data.value"}, Live: configMap(long), Repaired: configMap("short")},
				})
			}
			f.objects[79].condition.State = model.Failed
			d := fit(f.describe(mask), maxBytes)
			if size := sizeOf(d); size > maxBytes {
				t.Errorf("the answer has %d bytes", size)
			}
			if len(d.Objects)+d.MoreObjects != 87 || (len(d.Objects) == 80) != c.allShown {
				t.Errorf("%d objects are shown, and %d counted", len(d.Objects), d.MoreObjects)
			}
			if d.Objects[0].State != model.Failed {
				t.Errorf("the worst object is not the first: that is %s", d.Objects[0].State)
			}
			if c.allShown && !strings.Contains(d.Objects[0].Diff, redact.Mask) {
				t.Errorf("the first difference is %q", d.Objects[0].Diff)
			}
			for _, o := range d.Objects {
				if text := o.Message + o.Diff; !strings.HasSuffix(o.Diff, cutMark) || strings.Contains(text, "a-secret") || strings.Contains(text, "in-half") {
					t.Fatalf("%s shows part of a secret, or does not say that it was cut", o.Name)
				}
			}
		})
	}
}
