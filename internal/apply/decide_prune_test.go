package apply

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

func recordWanting(owner model.Owner, objects ...resource) *Record {
	return &Record{Owner: owner.String(), Objects: entriesOf(objects...)}
}

func TestPruningDeletesOnlyWhatIsStillOwnedAndWantedByNobody(t *testing.T) {
	deletesAll := Policy{DeleteCRDs: true, DeleteNamespaces: true}
	onlyForget, keepAll := Pruning{OnlyForget: true}, Pruning{KeepAll: true}
	for name, c := range map[string]struct {
		live                      resource
		options                   Pruning
		policy                    Policy
		wantedAgain, siblingWants bool
		want                      pruneVerdict
		reason                    string
	}{
		"its own":                          {live: configMap(mine), want: deleteNow},
		"wanted again":                     {live: configMap(mine), wantedAgain: true, want: forget},
		"adopted by a sibling":             {live: configMap(ownedBy(sibling)), want: forget},
		"of its namesake on a Cluster":     {live: configMap(ownedBy(otherCluster)), want: forget},
		"of another installation":          {live: configMap(ownedBy(otherInstallation)), want: forget},
		"with a damaged mark":              {live: configMap(annotated(OwnerAnnotation, "web")), want: forget},
		"unmarked":                         {live: configMap(), want: keepUnmarked, reason: "does not carry"},
		"unmarked, though it opts in":      {live: configMap(doPrune), want: keepUnmarked, reason: "does not carry"},
		"with only its release's marks":    {live: configMap(inRelease("web")), want: keepUnmarked, reason: "does not carry"},
		"let go of already":                {live: configMap(letGo), want: keepUnmarked},
		"wanted by a sibling":              {live: configMap(mine), siblingWants: true, want: postpone},
		"wanted by one, with keepAll":      {live: configMap(mine), siblingWants: true, options: keepAll, want: postpone},
		"while a removal is held":          {live: configMap(mine), options: onlyForget, want: postpone},
		"with keepResources":               {live: configMap(mine, doPrune), options: keepAll, want: keepAndDisown, reason: "keepResources"},
		"never pruned":                     {live: configMap(mine, neverPrune), want: keepAndDisown, reason: `prune: "false"`},
		"kept by Helm's policy":            {live: configMap(mine, helmKeeps), want: keepAndDisown, reason: "resource-policy"},
		"kept by it, though it opts in":    {live: configMap(mine, helmKeeps, doPrune), want: keepAndDisown, reason: "resource-policy"},
		"being deleted already":            {live: claim(mine, beingDeleted), want: deleteNow},
		"a claim":                          {live: claim(mine), policy: deletesAll, want: keepAndDisown, reason: "PersistentVolumeClaim"},
		"a claim that opts in":             {live: claim(mine, doPrune), want: deleteNow},
		"a volume":                         {live: volume(mine), want: deleteUnlessInUse},
		"a Namespace":                      {live: namespace(mine), policy: Policy{DeleteCRDs: true}, want: keepAndDisown, reason: "deleteNamespace"},
		"a Namespace with deleteNamespace": {live: namespace(mine), policy: deletesAll, want: deleteUnlessInUse},
		"a Namespace that opts in":         {live: namespace(mine, doPrune), want: deleteUnlessInUse},
		"a Namespace that opts out":        {live: namespace(mine, neverPrune), policy: deletesAll, want: keepAndDisown, reason: `prune: "false"`},
		"an unmarked Namespace":            {live: namespace(), policy: deletesAll, want: forget},
		"a sibling's Namespace":            {live: namespace(ownedBy(sibling)), policy: deletesAll, want: forget},
		"a held Namespace":                 {live: namespace(mine), policy: deletesAll, options: onlyForget, want: postpone},
		"a held Namespace that is shared":  {live: namespace(mine), options: onlyForget, siblingWants: true, want: leaveToSharer},
		"a CRD":                            {live: widgetCRD(mine), policy: Policy{DeleteNamespaces: true}, want: keepAndDisown, reason: "deleteCRDResources"},
		"a CRD with deleteCRDResources":    {live: widgetCRD(mine), policy: deletesAll, want: deleteUnlessInUse},
		"such a CRD that Helm keeps":       {live: widgetCRD(mine, helmKeeps), policy: deletesAll, want: keepAndDisown, reason: "resource-policy"},
		"a CRD that opts in":               {live: widgetCRD(mine, helmKeeps, doPrune), want: deleteUnlessInUse},
		"a borrowed CRD":                   {live: widgetCRD(), policy: deletesAll, want: forget},
		"a CRD that a sibling borrows":     {live: widgetCRD(mine), policy: deletesAll, siblingWants: true, want: deleteUnlessInUse},
	} {
		t.Run(name, func(t *testing.T) {
			facts := pruneFacts{Pruning: c.options, owner: me, record: &Record{Policy: c.policy}}
			if c.wantedAgain {
				facts.record.Objects = entriesOf(c.live)
			}
			if c.siblingWants {
				facts.possibleAdopters = []*Record{recordWanting(otherRepo, job()), recordWanting(sibling, c.live)}
			}
			got, reason := decidePrune(facts, c.live)
			wantVerdict(t, got, c.want)
			wantReason(t, reason, c.reason)
		})
	}
}

func TestAnObjectListedUnderAnotherVersionOrWithANamespaceIsNotPruned(t *testing.T) {
	for _, listed := range []resource{volume(withField("v2", "apiVersion")), volume(withField("prod", "metadata", "namespace"))} {
		got, _ := decidePrune(pruneFacts{owner: me, record: recordWanting(me, listed)}, volume(mine))
		wantVerdict(t, got, forget)
	}
}

func TestPruningWaitsNeitherForItselfNorForAnOrphan(t *testing.T) {
	s := &Session{Owner: me, Orphaned: func(d model.Deployment) bool { return d == otherRepo.Deployment }}
	records := []*Record{recordWanting(me, job()), recordWanting(otherRepo, job()), recordWanting(sibling, job())}
	adopter, _ := adopterAmong(s.possibleAdopters(records), wanting(refsOf(job())...))
	wantVerdict(t, adopter, sibling)
}

func TestANamespaceOrCRDStaysWhileARecordNeedsIt(t *testing.T) {
	dropping := func(owner model.Owner, u resource) []*Record {
		return []*Record{{Owner: owner.String(), Dropped: entriesOf(u)}}
	}
	wants := func(owner model.Owner, u resource) []*Record { return []*Record{recordWanting(owner, u)} }
	siblingsKey, _ := markKeys(sibling, namespaceRef("prod"))
	siblingLeaves := map[model.Ref][]string{namespaceRef("prod").ID(): {siblingsKey}}
	for name, c := range map[string]struct {
		live   resource
		facts  pruneFacts
		spared []model.Ref
		reason string // empty if no record needs it
	}{
		"an empty Namespace":             {live: namespace(mine), facts: pruneFacts{records: wants(sibling, widget())}},
		"one that another declares":      {live: namespace(mine, ownedBy(otherInstallation)), reason: "another bundle declares it"},
		"one that a sibling would leave": {live: namespace(mine, ownedBy(sibling)), facts: pruneFacts{leaving: siblingLeaves}},
		"the records' own":               {live: namespace(mine), facts: pruneFacts{recordNamespace: "prod"}, reason: "Pushboat's records"},
		"with an unreadable record":      {live: namespace(mine), facts: pruneFacts{unreadable: []string{"x"}}, reason: "cannot be read"},
		"with an object of its own":      {live: namespace(mine), facts: pruneFacts{records: wants(me, job())}, reason: "Job prod/migrate needs it"},
		"with a sibling's object":        {live: namespace(mine), facts: pruneFacts{records: wants(sibling, job())}, reason: "Job prod/migrate needs it"},
		"with one a sibling has dropped": {live: namespace(mine), facts: pruneFacts{records: dropping(sibling, job())}, reason: "Job prod/migrate needs it"},
		"with one that it has pruned":    {live: namespace(mine), facts: pruneFacts{records: dropping(me, job())}},
		"with one that it has spared":    {live: namespace(mine), spared: refsOf(claim()), reason: "PersistentVolumeClaim prod/data needs it"},
		"an unused CRD":                  {live: widgetCRD(mine), facts: pruneFacts{records: wants(sibling, job())}},
		"a CRD with a sibling's object":  {live: widgetCRD(mine), facts: pruneFacts{records: wants(sibling, widget())}, reason: "Widget lab/one needs it"},
		"a CRD with a spared object":     {live: widgetCRD(mine), spared: refsOf(widget()), reason: "Widget lab/one needs it"},
		"a CRD that a sibling borrows":   {live: widgetCRD(mine), facts: pruneFacts{records: wants(sibling, widgetCRD())}, reason: "widgets.example.com needs it"},
		"a CRD and an unreadable record": {live: widgetCRD(mine), facts: pruneFacts{unreadable: []string{"x"}}, reason: "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			c.facts.owner = me
			c.facts.record = recordWanting(me)
			wantReason(t, decideInUse(c.facts, c.live, c.spared), c.reason)
		})
	}
}

func TestANamespaceOrCRDStaysForObjectsThatNoRecordHereLists(t *testing.T) {
	former := ownerNamed("hub/team/shop/old/web")
	controlled := func(u resource) { u.SetOwnerReferences([]metav1.OwnerReference{{Name: "parent"}}) }
	for name, c := range map[string]struct {
		live resource
		want string
	}{
		"kept":                      {widget(letGo), "Widget lab/one"},
		"kept, and being deleted":   {widget(letGo, beingDeleted), ""},
		"a controller's copy":       {widget(letGo, controlled), ""},
		"of another Cluster":        {widget(ownedBy(otherCluster)), "Cluster us"},
		"of another tenant":         {widget(ownedBy(otherTenant)), "another GitRepo"},
		"of another installation":   {widget(ownedBy(otherInstallation)), "another installation"},
		"of a record here":          {widget(ownedBy(otherRepo)), ""},
		"of its Cluster's old name": {widget(ownedBy(former)), ""},
		"of no bundle":              {widget(), ""},
	} {
		t.Run(name, func(t *testing.T) {
			facts := pruneFacts{owner: me, record: &Record{Formerly: []string{former.String()}}}
			wantReason(t, facts.describeUnlisted(c.live), c.want)
		})
	}
}

func TestWhatAnyBundleKeptCountsUntilItIsGoneOrAdoptedHere(t *testing.T) {
	facts := pruneFacts{
		record:  &Record{Owner: me.String(), Kept: refsOf(claim())},
		records: []*Record{{Owner: me.String(), Kept: refsOf(job())}, {Owner: sibling.String(), Kept: refsOf(widget())}},
	}
	if got, want := facts.keptEarlier(), refsOf(claim(), widget()); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for name, c := range map[string]struct {
		live resource
		want bool
	}{
		"let go of":                  {claim(letGo), true},
		"unmarked":                   {claim(), true},
		"adopted on another Cluster": {claim(ownedBy(otherCluster)), true},
		"adopted here":               {claim(ownedBy(sibling)), false},
		"being deleted":              {claim(letGo, beingDeleted), false},
		"gone":                       {nil, false},
	} {
		t.Run(name, func(t *testing.T) { wantVerdict(t, isStillKept(me, c.live), c.want) })
	}
}

func TestAClaimThatStaysKeepsItsVolume(t *testing.T) {
	for name, c := range map[string]struct {
		claim   resource
		dropped []Entry
		spared  []model.Ref
		want    bool
	}{
		"gone":                 {},
		"being deleted":        {claim: claim(beingDeleted)},
		"someone else's":       {claim: claim(), want: true},
		"still wanted":         {claim: claim(mine), want: true},
		"pruned along with it": {claim: claim(mine), dropped: entriesOf(claim())},
		"dropped, but spared":  {claim: claim(mine), dropped: entriesOf(claim()), spared: refsOf(claim()), want: true},
		"dropped, and adopted": {claim: claim(ownedBy(sibling)), dropped: entriesOf(claim()), want: true},
	} {
		t.Run(name, func(t *testing.T) {
			facts := pruneFacts{owner: me, record: &Record{Dropped: c.dropped}}
			wantVerdict(t, facts.claimNeedsVolume(c.claim, c.spared), c.want)
		})
	}
}

func TestAClaimKeepsItsNamespaceUnlessItOptsInOrIsGoing(t *testing.T) {
	wantVerdict(t, claimNeedsNamespace(metav1.ObjectMeta{}), true)
	wantVerdict(t, claimNeedsNamespace(metav1.ObjectMeta{Annotations: map[string]string{manifest.PruneAnnotation: "true"}}), false)
	wantVerdict(t, claimNeedsNamespace(metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}), false)
}
