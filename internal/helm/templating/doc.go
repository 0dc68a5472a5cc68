// Package templating renders Helm charts. It has no client, and so cannot write
// to a cluster: a chart learns of its cluster through Capabilities and Lookup.
package templating
