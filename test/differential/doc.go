// Package differential holds Pushboat to what Helm does. It generates small charts and sequences of changes to them,
// and runs each through `helm upgrade --install` and through Pushboat, in twin namespaces of one API server. After every
// step the twins must hold the same objects, or differ by one of the departures in departures_test.go.
//
// A seed stands for one sequence. To replay one alone:
//
//	make differential SEED=17 SEQUENCES=1
package differential
