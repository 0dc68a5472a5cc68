package apply

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestWideningARecordForgetsNothing(t *testing.T) {
	renamed := Release{Name: "shop", Namespace: "prod"}
	r := &Record{
		Applied: Applied{Digest: "old"}, Release: &myRelease,
		Objects: entriesOf(configMap(), job()), Dropped: entriesOf(claim(), volume()),
	}
	wanted := entriesOf(job(withField("batch/v2", "apiVersion")), claim())
	r.want(wanted, &renamed)
	if !slices.Equal(r.Objects, wanted) || !slices.Equal(r.Dropped, entriesOf(volume(), configMap())) {
		t.Errorf("it wants %v, and has dropped %v", r.Objects, r.Dropped)
	}
	if r.Digest != "" || !r.HasRelease(renamed) || !slices.Equal(r.OldReleases, []Release{myRelease}) {
		t.Errorf("it has the digest %q, the release %v, and the old releases %v", r.Digest, r.Release, r.OldReleases)
	}
}

func TestOnlyASoundRecordOfThisVersionAndOwnerIsRead(t *testing.T) {
	for name, c := range map[string]struct {
		record          Record
		readable, newer bool
	}{
		"small":           {record: Record{Version: recordVersion, Owner: me.String()}, readable: true},
		"compressed":      {record: Record{Version: recordVersion, Owner: me.String(), Dir: strings.Repeat("x", gzipOver)}, readable: true},
		"another owner's": {record: Record{Version: recordVersion, Owner: sibling.String()}},
		"newer":           {record: Record{Version: recordVersion + 1, Owner: me.String()}, newer: true},
	} {
		t.Run(name, func(t *testing.T) {
			c.record.Objects = entriesOf(job())
			stored, err := encodeRecord(&c.record, me)
			if err != nil {
				t.Fatal(err)
			}
			got, err := decodeRecord(stored)
			if (err == nil) != c.readable || errors.Is(err, errNewerRecord) != c.newer {
				t.Fatalf("got the error %v", err)
			}
			if c.readable && !slices.Equal(got.Objects, c.record.Objects) {
				t.Errorf("got the objects %v", got.Objects)
			}
		})
	}
}
