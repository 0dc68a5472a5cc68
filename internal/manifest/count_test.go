package manifest

import (
	"strings"
	"testing"
)

var countedTexts = map[string]int{
	"a: 1\nb:\n- c: 2\n  d: 3\n- - 4\n":             7,
	`{"a":[1,2,3],"b":"4,5"}`:                       3,
	"a: |\n  - b: [1,2]\n\n  c: d\ne: f\n":          2,
	"- a: >-\n    b: c\n  d: e\n":                   3,
	"a: text\n  - [1,2]\nb: it's # c: d\ne: 1\n":    3,
	"a: \"b\\\"\n c: [1,2]\"\n'd''e: f': 1\n":       2,
	"a: &x [it's, b, # c, d\n e]\n&y f: !t *x\n":    4,
	"text\n- a\n---\n- a\n--- |\n - b\n---\nc:\n":   2,
	"a:\n  |\n b: c\nurl: http://d/e#f\n? g\n: h\n": 3,
}

func TestValuesAreCountedOutsideStringsAndComments(t *testing.T) {
	for text, want := range countedTexts {
		if got := leastValues([]byte(text)); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}

// A count that is too high would refuse a bundle that is within the limit.
func FuzzCountIsNeverTooHigh(f *testing.F) {
	for text := range countedTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, written string) {
		text, err := CleanYAML("", []byte(written))
		if err != nil {
			return
		}
		docs, err := parseYAML("", text)
		entries := 0
		for _, doc := range docs {
			entries += entriesOf(doc)
		}
		if got := leastValues(text); err == nil && got > entries {
			t.Errorf("%q has %d entries, and %d were counted", text, entries, got)
		}
	})
}

func TestTooManyValuesAreRefusedBeforeTheyAreParsed(t *testing.T) {
	commas := strings.Repeat("1,", MaxTotalValues/2+1)
	var lists, texts Tally
	for i, wantRefusal := range []bool{false, true} {
		if err := lists.Expect("a.yaml", []byte("a: ["+commas+"]")); (err != nil) != wantRefusal {
			t.Errorf("list %d: got %v", i, err)
		}
		if err := texts.Expect("a.yaml", []byte("a: "+commas)); err != nil {
			t.Errorf("text %d: got %v", i, err)
		}
	}
}

func TestValuesThatAliasesAddAreCountedWithoutBeingMade(t *testing.T) {
	text := []byte("a: &a [" + strings.Repeat("1,", 1000) + "]\nb: [" + strings.Repeat("*a,", 900) + "]")
	var tally Tally
	for i := range 6 {
		if err := tally.Expect("a.yaml", text); (err != nil) != (i == 5) {
			t.Errorf("file %d: got %v", i, err)
		}
	}
}

func TestParseCostCountsAliasesOnlyWhereThereAreAnchors(t *testing.T) {
	rule := []byte("verbs: ['*']\nrun: a && b *c\n")
	if ParseCost(rule) != PlainParseCost(rule) {
		t.Error("a text without anchors costs more than its size")
	}
	text := "a0: &a0 {b: {}}\n"
	for _, step := range []string{"10", "21", "32", "43"} {
		text += "a" + step[:1] + ": &a" + step[:1] + " [" + strings.Repeat("*a"+step[1:]+",", 10) + "]\n"
	}
	docs, err := Decode("", []byte(text))
	if cost := ParseCost([]byte(text)); err != nil || cost < Size(docs) {
		t.Errorf("got %v, and a cost of %d for %d bytes", err, cost, Size(docs))
	}
}
