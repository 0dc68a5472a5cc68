package apply

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/health"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

var takesOwnership = Set{Adoption: Adoption{TakeOwnership: true}}

func TestOnlyWhatIsOwnedOrFreeToAdoptIsOverwritten(t *testing.T) {
	byFleet := func(id string) edit { return annotated(fleetIDAnnotation, id) }
	ofGeneration := func(n string) edit { return annotated(GenerationAnnotation, n) }
	for name, c := range map[string]struct {
		live         resource
		set          Set
		record       Record
		inCRDsFolder bool
		want         ownership
		reason       string
	}{
		"absent":                            {want: mayWrite},
		"its own":                           {live: configMap(mine), want: mayWrite},
		"its own, of a known generation":    {live: configMap(mine, ofGeneration("4")), want: mayWrite},
		"its own, of this generation":       {live: configMap(mine, ofGeneration("5")), want: mayWrite},
		"its own, of a newer generation":    {live: configMap(mine, ofGeneration("6")), want: mayNotWrite, reason: "generation 6"},
		"newer, but with the same content":  {live: configMap(mine, ofGeneration("6"), annotated(hashAnnotation, "new")), want: mayWrite},
		"another bundle's":                  {live: configMap(ownedBy(sibling)), want: askOwner},
		"another's, with the same content":  {live: configMap(ownedBy(sibling), annotated(hashAnnotation, "new")), want: askOwner},
		"another's, despite takeOwnership":  {live: configMap(ownedBy(sibling)), set: takesOwnership, want: askOwner},
		"another's, despite Helm's marks":   {live: configMap(ownedBy(sibling), inRelease("web")), want: askOwner},
		"another's, after a first install":  {live: configMap(ownedBy(sibling)), record: Record{Installed: true}, want: askOwner},
		"one that a bundle has let go of":   {live: configMap(letGo), want: mayWrite},
		"a Namespace":                       {live: namespace(ownedBy(sibling)), want: sharedNamespace},
		"a record, despite takeOwnership":   {live: configMap(labelled(recordLabel, "")), set: takesOwnership, want: mayNotWrite, reason: "one of Pushboat's records"},
		"unmarked":                          {live: configMap(), want: mayNotWrite, reason: "Pushboat did not create it"},
		"unmarked, with takeOwnership":      {live: configMap(), set: takesOwnership, want: mayWrite},
		"unmarked, after a first install":   {live: configMap(), record: Record{Installed: true}, want: mayWrite},
		"unmarked, in crds/":                {live: widgetCRD(), inCRDsFolder: true, want: mayWrite},
		"of its Helm release":               {live: configMap(inRelease("web")), want: mayWrite},
		"of another Helm release":           {live: configMap(inRelease("db")), want: mayNotWrite, reason: "the Helm release prod/db"},
		"of a release in another namespace": {live: configMap(inRelease("web"), annotated(helmNamespaceAnnotation, "test")), want: mayNotWrite, reason: "test/web"},
		"of its Fleet bundle":               {live: configMap(byFleet("default-web-cattle-fleet-system")), want: mayWrite},
		"of Fleet's agent elsewhere":        {live: configMap(byFleet("default-web-agents")), set: Set{Adoption: Adoption{AgentNamespace: "agents"}}, want: mayWrite},
		"of a longer-named Fleet bundle":    {live: configMap(byFleet("default-web-admin")), want: mayNotWrite, reason: "already exists"},
		"a copy that Fleet made":            {live: configMap(labelled(fleetCopyLabel, "web")), want: mayWrite},
		"a Job with the label of a copy":    {live: job(labelled(fleetCopyLabel, "web")), want: mayNotWrite, reason: "already exists"},
	} {
		t.Run(name, func(t *testing.T) {
			o := declared(t, configMap())
			if c.live != nil {
				o = found(c.live)
			}
			o.inCRDsFolder = c.inCRDsFolder
			got, refusal := decideOwnership(claimantWith(c.set, c.record), o)
			wantVerdict(t, got, c.want)
			reason := ""
			if refusal != nil {
				reason = refusal.Error()
			}
			wantReason(t, reason, c.reason)
		})
	}
}

func TestAnotherBundlesObjectIsAdoptedOnlyOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		owner                   model.Owner
		orphaned, takeOwnership bool
		want                    adoptionVerdict
	}{
		"a sibling":                             {owner: sibling, want: adoptIfDropped},
		"a sibling, despite takeOwnership":      {owner: sibling, takeOwnership: true, want: adoptIfDropped},
		"another GitRepo on the Cluster":        {owner: otherRepo, want: adoptIfDropped},
		"an orphan":                             {owner: otherRepo, orphaned: true, want: adoptIfDropped},
		"an orphan, with takeOwnership":         {owner: otherRepo, orphaned: true, takeOwnership: true, want: adoptNow},
		"another Cluster":                       {owner: otherCluster, takeOwnership: true, want: neverAdopt},
		"a vanished Cluster":                    {owner: otherCluster, orphaned: true, want: neverAdopt},
		"a vanished Cluster with takeOwnership": {owner: otherCluster, orphaned: true, takeOwnership: true, want: adoptNow},
		"another tenant's Cluster of that name": {owner: otherTenant, takeOwnership: true, want: neverAdopt},
		"another installation":                  {owner: otherInstallation, takeOwnership: true, want: neverAdopt},
	} {
		t.Run(name, func(t *testing.T) {
			conflict := OwnedError{Owner: c.owner, Claimant: me, Orphaned: c.orphaned}
			wantVerdict(t, decideAdoption(conflict, Adoption{TakeOwnership: c.takeOwnership}), c.want)
		})
	}
}

func TestWhatOthersInstalledIsBorrowedAndNotOverwritten(t *testing.T) {
	installed := time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)
	byHelm := func(before time.Duration) edit {
		return managedBy("helm", metav1.NewTime(installed.Add(-before)), `{"f:spec":{"f:group":{}}}`)
	}
	upgradedByHand := managedBy("kubectl", metav1.NewTime(installed), `{"f:spec":{"f:versions":{}}}`)
	otherCopy := []manifest.Object{{Unstructured: widgetCRD(withField("Cluster", "spec", "scope"))}}
	returning := Set{Returning: true}
	for name, c := range map[string]struct {
		live         resource
		inCRDsFolder bool
		set          Set
		firstCRDs    []manifest.Object
		record       Record
		refusal      error
		borrowed     bool
	}{
		"its own CRD":                       {live: widgetCRD(mine), inCRDsFolder: true, borrowed: false},
		"another bundle's CRD":              {live: widgetCRD(ownedBy(sibling)), inCRDsFolder: true, refusal: &OwnedError{Owner: sibling}, borrowed: true},
		"a CRD whose owner cannot be asked": {live: widgetCRD(ownedBy(sibling)), inCRDsFolder: true, refusal: errors.New("no answer"), borrowed: false},
		"another's CRD in templates/":       {live: widgetCRD(ownedBy(sibling)), refusal: &OwnedError{Owner: sibling}, borrowed: false},
		"an unmarked CRD":                   {live: widgetCRD(), inCRDsFolder: true, borrowed: true},
		"one with takeOwnership":            {live: widgetCRD(), inCRDsFolder: true, set: takesOwnership, borrowed: false},
		"one of its own release":            {live: widgetCRD(inRelease("web")), inCRDsFolder: true, borrowed: false},
		"one of another release":            {live: widgetCRD(inRelease("db")), inCRDsFolder: true, borrowed: true},
		"one that a release has taken back": {
			live: widgetCRD(inRelease("db")), inCRDsFolder: true, set: Set{Adoption: Adoption{TakeOwnership: true}, Unchanged: true}, borrowed: true,
		},
		"one made by its first install":                    {live: widgetCRD(byHelm(time.Minute)), inCRDsFolder: true, borrowed: false},
		"one made long before that":                        {live: widgetCRD(byHelm(time.Hour)), inCRDsFolder: true, borrowed: true},
		"one made after that":                              {live: widgetCRD(byHelm(-time.Minute)), inCRDsFolder: true, borrowed: true},
		"one upgraded since":                               {live: widgetCRD(byHelm(0), upgradedByHand), inCRDsFolder: true, borrowed: true},
		"one unlike the first install's":                   {live: widgetCRD(byHelm(0)), inCRDsFolder: true, firstCRDs: otherCopy, borrowed: true},
		"one left alone until the first revision was gone": {live: widgetCRD(byHelm(0)), inCRDsFolder: true, record: Record{Installed: true}, borrowed: true},
		"a sibling's, on a rollback":                       {live: configMap(ownedBy(sibling)), set: returning, refusal: &OwnedError{Owner: sibling}, borrowed: true},
		"another GitRepo's, on a rollback":                 {live: configMap(ownedBy(otherRepo)), set: returning, refusal: &OwnedError{Owner: otherRepo}, borrowed: false},
		"another Cluster's, on a rollback":                 {live: configMap(ownedBy(otherCluster)), set: returning, refusal: &OwnedError{Owner: otherCluster}, borrowed: false},
	} {
		t.Run(name, func(t *testing.T) {
			o := found(c.live)
			o.inCRDsFolder = c.inCRDsFolder
			c.set.FirstInstall = func() Install { return Install{At: installed, CRDs: c.firstCRDs} }
			wantVerdict(t, decideBorrowing(claimantWith(c.set, c.record), o, c.refusal), c.borrowed)
		})
	}
}

func TestAnObjectIsWrittenOnlyIfItsModeAsksForIt(t *testing.T) {
	asApplied := func(edits ...edit) func(*object) {
		return func(o *object) {
			o.live = o.want.DeepCopy()
			for _, change := range edits {
				change(o.live)
			}
		}
	}
	absent := func(*object) {}
	older, edited, unmarked := annotated(hashAnnotation, "old"), withField("2", "data", "value"), annotated(OwnerAnnotation, "")
	setBackByKubectl := managedBy("kubectl-rollout", metav1.Now(), `{"f:metadata":{"f:annotations":{"f:pushboat.dev/hash":{}}}}`)
	expiring := job(withField(int64(0), "spec", "ttlSecondsAfterFinished"))
	tolerant := Set{Tolerance: health.Tolerance{{JSONPointers: []string{"/data/value"}}}}
	optional := Set{Tolerance: health.Tolerance{{Operations: []bundle.Operation{{Op: "ignore"}}}}}
	noted := func(u resource) Record {
		return Record{Optional: map[string]string{optionalKey(manifest.RefOf(u)): contentHash(u)}}
	}
	tolerated := annotated(health.DeclaredAnnotation, func() string {
		body, _ := claimantWith(tolerant, Record{}).body(declared(t, configMap()))
		return body.GetAnnotations()[health.DeclaredAnnotation]
	}())
	for name, c := range map[string]struct {
		want                   resource
		state                  func(*object)
		set                    Set
		record                 Record
		inCRDsFolder, borrowed bool
		outdated, differing    bool // whether it is written in that mode
	}{
		"as applied":                      {want: configMap(), state: asApplied()},
		"with fields of others":           {want: configMap(), state: asApplied(withField("x", "data", "theirs"))},
		"changed in git":                  {want: configMap(), state: asApplied(older), outdated: true, differing: true},
		"changed in git, but borrowed":    {want: configMap(), state: asApplied(older), borrowed: true},
		"set back with kubectl":           {want: configMap(), state: asApplied(older, setBackByKubectl), differing: true},
		"edited":                          {want: configMap(), state: asApplied(edited), differing: true},
		"edited in a tolerated field":     {want: configMap(), state: asApplied(edited, tolerated), set: tolerant},
		"being deleted":                   {want: configMap(), state: asApplied(beingDeleted), differing: true},
		"with fields that Helm holds":     {want: configMap(), state: asApplied(managedBy("helm", metav1.Now(), `{}`)), differing: true},
		"unmarked":                        {want: configMap(), state: asApplied(unmarked), differing: true},
		"unmarked, in crds/":              {want: widgetCRD(), state: asApplied(unmarked), inCRDsFolder: true, outdated: true, differing: true},
		"dropped by a sibling":            {want: configMap(), state: asApplied(ownedBy(sibling)), outdated: true, differing: true},
		"absent":                          {want: configMap(), state: absent, set: Set{AppliedBefore: true}, differing: true},
		"a Job that has yet to run":       {want: expiring, state: absent, differing: true},
		"a Job that has deleted itself":   {want: expiring, state: absent, set: Set{AppliedBefore: true}},
		"optional, and never created":     {want: configMap(), state: absent, set: optional, differing: true},
		"optional, and deleted":           {want: configMap(), state: absent, set: optional, record: noted(configMap())},
		"optional, deleted and changed":   {want: configMap(edited), state: absent, set: optional, record: noted(configMap()), differing: true},
		"deleted, and no longer optional": {want: configMap(), state: absent, record: noted(configMap()), differing: true},
	} {
		t.Run(name, func(t *testing.T) {
			o := declared(t, c.want)
			o.inCRDsFolder, o.borrowed = c.inCRDsFolder, c.borrowed
			c.state(o)
			wantVerdict(t, decideWrite(claimantWith(c.set, c.record), o, Outdated), c.outdated)
			wantVerdict(t, decideWrite(claimantWith(c.set, c.record), o, Differing), c.differing)
		})
	}
}

func TestForceReplacesOnlyWhatPruningWouldDelete(t *testing.T) {
	for name, c := range map[string]struct {
		live    resource
		noForce bool
		want    replaceVerdict
		reason  string
	}{
		"its own":                 {live: job(mine), want: mayReplace},
		"without force":           {live: job(mine), noForce: true, want: replaceNeedsForce},
		"of its Helm release":     {live: job(inRelease("web")), want: mayReplace},
		"of another Helm release": {live: job(inRelease("db")), want: mayNotReplace, reason: "did not create it"},
		"unmarked":                {live: job(), want: mayNotReplace, reason: "did not create it"},
		"never pruned":            {live: job(mine, neverPrune), want: mayNotReplace, reason: "prune"},
		"kept by Helm's policy":   {live: job(mine, helmKeeps), want: mayNotReplace, reason: "resource-policy"},
		"a claim":                 {live: claim(mine), want: mayNotReplace, reason: "PersistentVolumeClaim"},
		"a claim that opts in":    {live: claim(mine, doPrune), want: mayReplace},
		"a CRD that opts in":      {live: widgetCRD(mine, doPrune), want: mayNotReplace, reason: "every object of its kind"},
	} {
		t.Run(name, func(t *testing.T) {
			set := Set{Force: !c.noForce, Adoption: Adoption{TakeOwnership: true}}
			got, reason := decideReplace(claimantWith(set, Record{Installed: true}), found(c.live))
			wantVerdict(t, got, c.want)
			wantReason(t, reason, c.reason)
		})
	}
}

func TestUndoDeletesOnlyWhatTheChangeCreatedAndStillOwns(t *testing.T) {
	uid := func(id string) edit { return withField(id, "metadata", "uid") }
	for name, c := range map[string]struct {
		before, live resource
		want         undoVerdict
	}{
		"created":                    {live: configMap(mine), want: undoByDeleting},
		"created, and gone":          {want: undoNothing},
		"created, and adopted since": {live: configMap(ownedBy(sibling)), want: undoNothing},
		"created, and never pruned":  {live: configMap(mine, neverPrune), want: undoNothing},
		"a claim that was created":   {live: claim(mine), want: undoNothing},
		"updated":                    {before: configMap(uid("a")), live: configMap(mine, uid("a")), want: undoByRestoring},
		"updated, and adopted since": {before: configMap(uid("a")), live: configMap(ownedBy(sibling), uid("a")), want: undoNothing},
		"replaced":                   {before: job(uid("a")), live: job(mine, uid("b")), want: cannotUndo},
	} {
		t.Run(name, func(t *testing.T) {
			wantVerdict(t, decideUndo(claimantWith(Set{}, Record{}), c.before, c.live), c.want)
		})
	}
}
