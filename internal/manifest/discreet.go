package manifest

import (
	"regexp"
)

// quotedValue finds where YAML's errors quote the file, as for a password that starts with * or !!.
var quotedValue = regexp.MustCompile("(?s)(anchor) '.*'|( !!\\w+) `.*`")

var secretKind = regexp.MustCompile(`kind["']?: *["']?Secret\b`)

// discreetIfSecret is DiscreetProblem, if the file's text seems to hold a Secret.
func discreetIfSecret(file string, data []byte, err error) error {
	if secretKind.Match(data) {
		return DiscreetProblem(file, err)
	}
	return err
}

// DiscreetProblem is AsProblem for a file that may hold secrets: it leaves out the values that the parser quotes.
func DiscreetProblem(file string, err error) Problem {
	problem := AsProblem(file, err)
	problem.Message = quotedValue.ReplaceAllString(problem.Message, "$1$2")
	return problem
}
