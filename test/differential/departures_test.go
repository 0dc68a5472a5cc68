package differential

import (
	"slices"
	"strings"
)

// A departure is a difference that Pushboat means to have. docs/fleet-yaml.md lists each, and histories has an example.
type departure struct {
	name string
	// applies reports whether a difference is of this sort, and right whether Pushboat's result is then the right one.
	applies, right func(views) bool
}

const (
	// These two are departures in the outcome. After the first, Pushboat's objects must be as git declares.
	cannotUpgrade = "Helm cannot upgrade to a chart that it can install"
	portClash     = "a port that someone added clashes with git's port of the same number"

	editUndone     = "an edit to what a custom resource declares is undone"
	additionStays  = "what someone added to labels, data or a custom resource's keyed list stays"
	additionMoves  = "an item that someone added has another position"
	atomicMap      = "a key that someone added to an atomic map goes"
	repeatedKeys   = "a list with a repeated key is as in git"
	sharedNumber   = "ports that share a number stay apart"
	nullAsInstall  = "a null means in an upgrade what it means in an install"
	nullSpares     = "a value that someone set where git has or had a null can stay"
	unionSpares    = "what someone set in a strategy, or in a volume with no source, stays"
	stringDataGoes = "a key that leaves a Secret's stringData goes"
	accountGoes    = "a serviceAccountName that leaves git goes"
	versionsField  = "a field that an autoscaler's new version lacks goes"
	metricStays    = "an autoscaler's metric can stay when it changes version"
	noPartition    = "a StatefulSet can lack the default partition"
	countStays     = "a replica count that someone set stays when git drops it"
	emptyStaysAway = "an empty map that someone removed stays away until git changes the object"
	strayKept      = "an object that leaves git at the takeover is kept"
)

var departures = []departure{
	{editUndone, func(v views) bool {
		declared := v.chart != nil || v.within("steps") // an atomic list is declared with all that it holds
		return v.custom() && declared && same(v.oldChart, v.chart) && same(v.helm, v.live)
	}, views.asGitDeclares},

	{atomicMap, func(v views) bool { return v.inAtomicMap() && v.addedByOthers() }, views.asFirstInstall},

	{repeatedKeys, func(v views) bool { return v.keyedList() && v.repeatsKey() }, views.asGitDeclares},

	{sharedNumber, func(v views) bool { return !v.custom() && v.sharesPortNumber() }, views.asGitDeclares},

	{nullAsInstall, func(v views) bool { return onlyNulls(v.chart) }, views.asFirstInstall},

	{nullSpares, func(v views) bool {
		if v.named("externalTrafficPolicy", "allocateLoadBalancerNodePorts") { // these come and go with a Service's type
			v = v.whole().field("spec").field("type")
		}
		if v.within("strategy") { // its type decides on its other fields
			v = v.whole().field("spec").field("strategy")
		}
		setByOthers := v.addedByOthers() || (v.editedByHand && !same(v.live, v.oldFresh))
		return v.atOrAbove(views.isOrWasNull) && setByOthers && !v.droppedWithVersion() && (v.helm == nil || same(v.helm, v.fresh))
	}, views.asLive},

	{unionSpares, func(v views) bool {
		inBareVolume := v.within("volumes") && v.atOrAbove(func(v views) bool { return slices.Equal(fieldsOf(v.chart), []string{"name"}) })
		return (v.within("strategy") || inBareVolume) && v.chart == nil && v.oldChart == nil && same(v.helm, v.fresh) && !same(v.live, v.oldFresh)
	}, views.asLive},

	{additionStays, func(v views) bool {
		return v.addedByOthers() && same(v.helm, v.fresh) && (v.atOrAbove(views.sharedMapDropped) || v.custom() && v.inKeyedList())
	}, views.asGitDeclares},

	{additionMoves, func(v views) bool {
		return v.keyedList() && slices.Equal(sortedKeys(v.helm), sortedKeys(v.pushboat))
	}, views.asGitDeclares},

	{stringDataGoes, func(v views) bool {
		text := v.whole().field("stringData")
		left := func(key string) bool { return text.field(key).undeclared() && v.named("data", "data."+key) }
		return v.kind == "Secret" && slices.ContainsFunc(fieldsOf(text.oldChart), left)
	}, views.asGitDeclares},

	{accountGoes, func(v views) bool {
		return v.named("serviceAccountName", "serviceAccount") && v.oldFresh != nil && v.fresh == nil && same(v.helm, v.live)
	}, views.asFirstInstall},

	{versionsField, func(v views) bool { return v.droppedWithVersion() && same(v.helm, v.live) }, views.asFirstInstall},

	{metricStays, func(v views) bool { return v.droppedWithVersion() && same(v.helm, v.fresh) }, views.asLive},

	{noPartition, func(v views) bool {
		return v.named("updateStrategy.rollingUpdate") && v.chart == nil && same(v.helm, parse("{partition: 0}"))
	}, func(v views) bool { return v.pushboat == nil && v.parent.field("type").pushboat == "RollingUpdate" }},

	{countStays, func(v views) bool { return v.named("replicas") && v.undeclared() && v.editedByHand }, views.asLive},

	{emptyStaysAway, func(v views) bool {
		return v.sameManifest() && v.live == nil && onlyEmptyMaps(v.chart)
	}, views.asLive},

	{strayKept, func(v views) bool { return v.takeover && v.path == "" && v.chart == nil }, views.asLive},
}

// isPortClash reports whether Pushboat's refusal blames a person's port in a Service. Helm takes that for git's
// port of the same number, and so succeeds, without the port that git declares.
func isPortClash(service views, refusal string) bool {
	return service.field("spec").field("ports").sharesPortNumber() && strings.Contains(refusal, "Duplicate value") &&
		strings.Contains(refusal, "kubectl-edit has changed in spec.ports") && service.asLive()
}

// departureFor names the departure that explains a difference, or returns "".
func departureFor(v views) string {
	for _, d := range departures {
		if d.applies(v) && d.right(v) {
			return d.name
		}
	}
	return ""
}

func (v views) custom() bool { return v.kind == "Widget" || v.kind == "Gadget" }

// named reports whether the place has one of the names, and within whether it or a place that holds it has.
func (v views) named(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(v.path, "."+name) })
}

func (v views) within(names ...string) bool {
	return v.named(names...) || slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(v.path, "."+name+".") || strings.Contains(v.path, "."+name+"[")
	})
}

// keyedLists are those whose items have owners of their own. Any other list is one value.
var keyedLists = []string{"env", "ports", "volumeMounts", "containers", "initContainers", "volumes", "hostAliases", "spec.imagePullSecrets", "secrets", "members", "tags"}

func (v views) keyedList() bool   { return v.named(keyedLists...) }
func (v views) inKeyedList() bool { return v.within(keyedLists...) }
func (v views) inAtomicMap() bool { return v.within("selector", "nodeSelector") }

func (v views) undeclared() bool { return v.chart == nil || v.chart == null{} }

// isOrWasNull also holds for a map that has nothing left but such fields.
func (v views) isOrWasNull() bool {
	left := fieldsOf(v.pushboat)
	onlySuchFields := len(left) > 0 && !slices.ContainsFunc(left, func(name string) bool { return !v.field(name).isOrWasNull() })
	return v.oldChart == null{} || v.chart == null{} || onlySuchFields
}

func (v views) sharedMapDropped() bool {
	return v.named("labels", "annotations", "data", "binaryData") && v.oldChart != nil && v.undeclared()
}

// sameManifest reports whether the commit leaves alone the object that holds the place.
func (v views) sameManifest() bool { return same(v.whole().oldChart, v.whole().chart) }

// droppedWithVersion reports whether the place differs between an autoscaler's versions, and git leaves it out as it moves to the other.
func (v views) droppedWithVersion() bool {
	version := v.whole().field("apiVersion")
	// In v1, annotations stand for the fields of v2.
	converted := v.within("metrics", "behavior", "targetCPUUtilizationPercentage") ||
		strings.Contains(v.path+show(v.live), "autoscaling.alpha.kubernetes.io/")
	return v.kind == "HorizontalPodAutoscaler" && version.oldChart != version.chart && converted && (v.undeclared() || same(v.chart, object{}))
}

// onlyNulls reports whether a view is a null, or a map of nothing else.
func onlyNulls(view any) bool {
	fields := asMap(view)
	return view == null{} || len(fields) > 0 && !slices.ContainsFunc(fieldsOf(fields), func(name string) bool { return fields[name] != nil })
}

func onlyEmptyMaps(value any) bool {
	return asMap(value) != nil && !slices.ContainsFunc(fieldsOf(value), func(name string) bool { return !onlyEmptyMaps(asMap(value)[name]) })
}

func sortedKeys(list any) []string { return slices.Sorted(slices.Values(keysOf(asList(list)))) }

func (v views) sharesPortNumber() bool {
	ports := slices.Compact(sortedKeys(slices.Concat(asList(v.oldChart), asList(v.live), asList(v.chart))))
	for i, key := range ports {
		ports[i], _, _ = strings.Cut(key, "/")
	}
	return v.named("ports") && hasRepeats(ports)
}
