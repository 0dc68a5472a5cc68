package manifest

import (
	"regexp"
)

// quotedValue finds where YAML's errors quote the file, as for a password that starts with * or !!.
var quotedValue = regexp.MustCompile("(?s)(anchor) '.*'|( !!\\w+) `.*`")

// DiscreetProblem is AsProblem for a file that may hold secrets: it leaves out the values that the parser quotes.
func DiscreetProblem(file string, err error) Problem {
	problem := AsProblem(file, err)
	problem.Message = quotedValue.ReplaceAllString(problem.Message, "$1$2")
	return problem
}
