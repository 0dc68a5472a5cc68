package apply

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/testenv"
)

// configMaps returns PREFIX-0 and so on, with more fields of their metadata.
func configMaps(prefix string, n int, metadata, value string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-%d, %s}, data: {value: %q}}\n", prefix, i, metadata, value)
	}
	return text.String()
}

// neighbours makes objects that have the Cluster's label, as those of other bundles do. They come first in a list.
func (s *site) neighbours(n int, value string) {
	s.t.Helper()
	s.createAs("other", configMaps("a", n, "labels: {"+clusterLabel(me.Installation, me.ClusterName())+`: "true"}`, value))
}

// wantLook looks the bundle over, which must show no drift, and counts the requests beside that for the record.
func (s *site) wantLook(lists, reads int) {
	s.t.Helper()
	s.proxy.Reset()
	s.wantDrift("")
	sent, listed := s.proxy.Requests()[1:], 0
	for _, r := range sent {
		if r.Query.Has("limit") {
			listed++
		}
	}
	if listed != lists || len(sent)-listed != reads {
		s.t.Errorf("want %d lists and %d reads, have %v", lists, reads, sent)
	}
}

func (s *site) install(text string) {
	s.t.Helper()
	change, err := s.try(text)
	must(s.t, err)
	must(s.t, change.session.Complete(s.ctx(), Applied{Digest: "applied"}))
}

func TestListedObjectsAreAsAReadReturnsThem(t *testing.T) {
	s := newSite(t, Set{})
	s.define()
	things := thing("v1", "size: 1") + "\n---\n" + strings.Replace(thing("v1", "size: 2"), "web", "db", 1)
	workloads := deploymentWith("", "") + "\n---\n" + strings.ReplaceAll(deploymentWith("", ""), "web", "db")
	s.install(configMaps("web", 2, "", "1") + "---\n" + things + "\n---\n" + workloads)
	s.wantLook(3, 0)
	change, _ := s.look()
	for _, listed := range change.Live() {
		read, err := Get(s.ctx(), s.client, manifest.RefOf(listed))
		must(t, err)
		if !reflect.DeepEqual(listed, read) {
			t.Errorf("listed %v, but read %v", listed, read)
		}
	}
}

func TestKindThatTheBundleDefinesIsNotLookedUpForEachObject(t *testing.T) {
	const things = 40
	s, text := newSite(t, Set{}), thingCRD("")
	for i := range things {
		text += strings.Replace(thing("v2", ""), "web", fmt.Sprint("web-", i), 1) + "\n---\n"
	}
	session, set := s.open(text)
	s.proxy.Reset()
	_, err := session.Begin(s.ctx(), set)
	must(t, err)
	if sent := s.proxy.Requests(); len(sent) >= things/4 {
		t.Errorf("sent %v", sent)
	}
}

func TestRetryOfAnUnfinishedInstallTakesTwoLists(t *testing.T) {
	s := newSite(t, Set{})
	s.install(configMaps("web", 3, "", "1"))
	for range 2 {
		session, set := s.open(configMaps("web", 9, "", "1"))
		s.proxy.Reset()
		change, err := session.Begin(s.ctx(), set)
		must(t, err)
		reads := len(s.proxy.Requests()) - len(s.proxy.Writes())
		if live := change.Live(); len(live) != 3 || reads != 2 {
			t.Errorf("found %d objects with %v", len(live), s.proxy.Requests())
		}
	}
}

func TestListAmongOtherBundlesIsCutShortAndNotRepeated(t *testing.T) {
	for name, crowd := range map[string]func(*site){
		"many":  func(s *site) { s.neighbours(30, "1") },
		"large": func(s *site) { s.neighbours(2, strings.Repeat("x", 200<<10)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Set{})
			crowd(s)
			s.install(configMaps("web", 3, "", "1"))
			s.wantLook(1, 3)
			s.wantLook(0, 3)

			s.install(configMaps("web", 3, "labels: {app: web}", "1"))
			s.wantLook(1, 0)
		})
	}
}

func TestObjectsAreReadOneByOneWhereListsAreForbidden(t *testing.T) {
	s := newSite(t, Set{})
	s.proxy.Intercept(testenv.When(func(r *http.Request) bool { return r.URL.Query().Has("limit") }, testenv.Refuse(http.StatusForbidden)))
	s.install(configMaps("web", 3, "", "1"))
	s.wantLook(1, 3)
	s.wantLook(0, 3)
}

func TestObjectsOfSeveralNamespacesTakeOneList(t *testing.T) {
	s := newSite(t, Set{})
	text, labels := "", "labels: {app: "+s.client.Namespace+"}" // other tests share the cluster
	for i := range 2 {
		text += configMaps(fmt.Sprint("web", i), 2, labels, "1")
	}
	other := testenv.SharedCluster(t).Namespace(t)
	begin := func() *Change {
		session, set := s.open(text)
		set.Objects[2].SetNamespace(other)
		set.Objects[3].SetNamespace(other)
		s.proxy.Reset()
		change, err := session.Begin(s.ctx(), set)
		must(t, err)
		return change
	}
	must(t, begin().Apply(s.ctx(), Differing))
	if live, sent := begin().Live(), s.proxy.Requests(); len(live) != 4 || len(sent) != 1 {
		t.Errorf("found %d objects with %v", len(live), sent)
	}

	acrossCluster := func(r *http.Request) bool { return r.URL.Path == "/api/v1/configmaps" }
	s.proxy.Intercept(testenv.When(acrossCluster, testenv.Refuse(http.StatusForbidden)))
	if live, sent := begin().Live(), s.proxy.Requests(); len(live) != 4 || len(sent) != 3 {
		t.Errorf("found %d objects with %v", len(live), sent)
	}
}

func TestFirstInstallMeetsSomeoneElsesObjectBeforeItWritesAny(t *testing.T) {
	for _, neighbours := range []int{0, 30} { // with those, the list ends before it comes to the object
		s := newSite(t, Set{})
		s.neighbours(neighbours, "1")
		s.createAs("person", configMaps("web", 1, "", "theirs"))
		_, err := s.try(configMaps("web", 3, "", "1"))
		wantReason(t, fmt.Sprint(err), "web-0 already exists and Pushboat did not create it")
		if s.live() != nil {
			t.Errorf("%s was created", s.subject)
		}
	}
}

func TestObjectThatHasLostItsLabelIsStillFound(t *testing.T) {
	s := newSite(t, Set{})
	s.install(configMaps("web", 3, "", "1"))
	s.edit("kubectl", `{"op":"remove","path":"/metadata/labels"}`)
	s.wantDrift("web-2: metadata.labels")
}
