package main

import (
	"fmt"
	"slices"
	"strings"
)

// caseInfo names a case. -cases also takes the letters that the first release gave some.
type caseInfo struct {
	name, letter string
	// needs is the case whose figure is this one's floor.
	needs string
}

// allCases are in the order of the report.
var allCases = []caseInfo{
	{name: "one-push", letter: "A"},
	{name: "one-change", letter: "B", needs: "one-push"},
	{name: "distant-change"},
	{name: "distant-install"},
	{name: "first-deploy", letter: "C"},
	{name: "app-deploy"},
	{name: "rename"},
	{name: "fleet-update", letter: "D"},
	{name: "huge-fleet"},
	{name: "helm-upgrade", letter: "E"},
	{name: "chart-rollout"},
	{name: "busy-push", letter: "F", needs: "one-push"},
	{name: "worker-killed", letter: "W"},
	{name: "receiver", letter: "G"},
	{name: "idle", letter: "H"},
	{name: "troubled-idle"},
	{name: "many-refs"},
	{name: "pages", letter: "I"},
	{name: "notice", letter: "J"},
	{name: "watch-cost", letter: "K"},
	{name: "tunnel", letter: "L"},
	{name: "gateway", letter: "M"},
	{name: "agent", letter: "N"},
}

// playCases runs the wanted cases. Each stage has so many API servers of its own.
func (b *bench) playCases() {
	b.stage(1, oneBundle, "one-push")
	b.stage(1, bigShopCases, "first-deploy", "one-change")
	b.stage(1, helmReleases, "helm-upgrade")
	b.stage(1, distantCases, "distant-change", "distant-install")
	b.stage(1, deployApps, "app-deploy")
	b.stage(1, renameEverywhere, "rename")
	b.stage(1, pollManyRefs, "many-refs")
	b.stage(0, webhooks, "receiver")
	b.stage(1, tunnelledPushes, "tunnel")
	b.stage(1, manyTunnels, "gateway")
	b.stage(1, agentMemory, "agent")
	b.stage(b.servers, fleetCases, "fleet-update", "pages", "notice", "watch-cost", "busy-push", "worker-killed", "idle")
	b.stage(b.servers, rollOutChart, "chart-rollout")
	b.stage(1, idleInTrouble, "troubled-idle")
	b.stage(0, hugeFleetCase, "huge-fleet")
}

func caseNames() (names []string) {
	for _, c := range allCases {
		names = append(names, c.name)
	}
	return names
}

// chooseCases returns the names of the cases in a list, and of those that they need.
func chooseCases(list string) (names []string, err error) {
	if list == "all" {
		return caseNames(), nil
	}
	for word := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(allCases, func(c caseInfo) bool {
			return word == c.name || (c.letter != "" && strings.EqualFold(word, c.letter))
		})
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", word, strings.Join(caseNames(), ", "))
		}
		names = append(names, allCases[i].name)
		if needs := allCases[i].needs; needs != "" {
			names = append(names, needs)
		}
	}
	return names, nil
}
