package apply

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// An optional object is one that `op: ignore` lets be absent. Once it has been
// deleted, it is created again only when git changes it. So the record notes what git declared.

// notNoted stands for the content of an object that was applied before it was noted.
const notNoted = "unknown"

func optionalKey(ref model.Ref) string { return ref.Group + "/" + ref.String() }

// contentHash leaves out a Secret's values, since more people may read the record than the Secret.
func contentHash(u *unstructured.Unstructured) string {
	u = manifest.WithoutMarks(u, func(key string, _ any) bool { return isMark(key) })
	if manifest.RefOf(u).Is("", "Secret") {
		data, _ := u.Object["data"].(map[string]any)
		for key := range data {
			data[key] = nil
		}
		delete(u.Object, "stringData")
	}
	return model.Hash(u.Object)[:16]
}

func (c claimant) optional(o *object) bool { return c.set.Tolerance.MayBeAbsent(o.ref) }

// staysDeleted reports whether an absent object is not to be created again.
func (c claimant) staysDeleted(o *object) bool {
	noted := c.record.Optional[optionalKey(o.ref)]
	return noted != "" && c.optional(o) && (noted == notNoted || noted == contentHash(o.want))
}

// noteEarlierOptional notes the optional objects that have no note, and were
// deployed before: by the previous revision, or as deployed tells.
func (c *Change) noteEarlierOptional(deployed func(*object) bool) {
	r := c.record
	for _, o := range c.objects {
		switch {
		case c.set.Unchanged || !c.optional(o) || r.Optional[optionalKey(o.ref)] != "":
			continue
		case o.previous != nil:
			r.noteOptional(o.ref, contentHash(o.previous))
		case deployed(o):
			r.noteOptional(o.ref, notNoted)
		}
	}
}

// noteOptional makes the record's notes those of this change.
func (c *Change) noteOptional() {
	r := c.record
	for _, o := range c.objects {
		if o.live == nil && c.optional(o) && r.Optional[optionalKey(o.ref)] == notNoted {
			o.guessed = true
		}
	}
	r.Optional = nil
	for _, o := range c.objects {
		if c.optional(o) {
			r.noteOptional(o.ref, contentHash(o.want))
		}
	}
}

func (r *Record) noteOptional(ref model.Ref, content string) {
	if r.Optional == nil {
		r.Optional = map[string]string{}
	}
	r.Optional[optionalKey(ref)] = content
}
