package templating

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
	"time"

	"github.com/BurntSushi/toml"
	"helm.sh/helm/v3/pkg/chart"
)

// Fleet renders with Helm 4, so a chart may call the functions that it added. Helm 3's engine takes no
// further functions. So a template's calls are rewritten, to fetch the function with lookup and run it with call.

// functionsAPI is the API version under which lookup returns helm4Functions.
const functionsAPI = "functions.pushboat.dev/v1"

var helm4Functions = map[string]any{
	"mustToToml":           mustToTOML,
	"mustToDuration":       toDuration,
	"durationNanoseconds":  measure(time.Duration.Nanoseconds),
	"durationMicroseconds": measure(time.Duration.Microseconds),
	"durationMilliseconds": measure(time.Duration.Milliseconds),
	"durationSeconds":      measure(time.Duration.Seconds),
	"durationMinutes":      measure(time.Duration.Minutes),
	"durationHours":        measure(time.Duration.Hours),
	"durationDays":         measure(func(d time.Duration) float64 { return d.Hours() / 24 }),
	"durationWeeks":        measure(func(d time.Duration) float64 { return d.Hours() / 24 / 7 }),
	"durationRoundTo":      toMultiple(time.Duration.Round),
	"durationTruncateTo":   toMultiple(time.Duration.Truncate),
}

// mustToYAML needs no lookup: it differs from toYaml only for a number that is not finite. Sprig has mustToJson.
const mustToYAML = "mustToYaml"

var helm4Name = regexp.MustCompile(`\b(` + mustToYAML + "|" + strings.Join(slices.Sorted(maps.Keys(helm4Functions)), "|") + `)\b`)

// offerHelm4Functions rewrites the templates of a chart and its subcharts. Without withLookup, only mustToYaml is offered.
func offerHelm4Functions(c *chart.Chart, withLookup bool) {
	for _, f := range c.Templates {
		f.Data = rewriteCalls(f.Data, withLookup)
	}
	for _, sub := range c.Dependencies() {
		offerHelm4Functions(sub, withLookup)
	}
}

// rewriteCalls keeps each line's number, and leaves alone a name that is mere text.
func rewriteCalls(text []byte, withLookup bool) []byte {
	if !bytes.Contains(text, []byte("mustTo")) && !bytes.Contains(text, []byte("duration")) {
		return text
	}
	names := helm4Name.FindAllIndex(text, -1)
	if len(names) == 0 {
		return text
	}
	calls := functionPositions(text)
	var out []byte
	copied := 0
	for _, at := range names {
		name := string(text[at[0]:at[1]])
		replacement := fmt.Sprintf(`call (lookup %q "" "" "all").%s`, functionsAPI, name)
		switch {
		case !calls[parse.Pos(at[0])]:
			continue
		case name == mustToYAML:
			replacement = "toYaml"
		case !withLookup:
			continue
		}
		out = append(append(out, text[copied:at[0]]...), replacement...)
		copied = at[1]
	}
	return append(out, text[copied:]...)
}

// functionPositions returns where a template names a function. It finds none in one that does not parse, which Helm reports.
func functionPositions(text []byte) map[parse.Pos]bool {
	top, trees := parse.New(""), map[string]*parse.Tree{}
	top.Mode = parse.SkipFuncCheck
	if _, err := top.Parse(string(text), "", "", trees); err != nil {
		return nil
	}
	positions := map[parse.Pos]bool{}
	var visit func(nodes ...parse.Node)
	visit = func(nodes ...parse.Node) {
		for _, node := range nodes {
			if reflect.ValueOf(node).IsNil() {
				continue // an absent else, or a template call with no argument
			}
			switch n := node.(type) {
			case *parse.IdentifierNode:
				positions[n.Pos] = true
			case *parse.ListNode:
				visit(n.Nodes...)
			case *parse.ActionNode:
				visit(n.Pipe)
			case *parse.TemplateNode:
				visit(n.Pipe)
			case *parse.IfNode:
				visit(n.Pipe, n.List, n.ElseList)
			case *parse.RangeNode:
				visit(n.Pipe, n.List, n.ElseList)
			case *parse.WithNode:
				visit(n.Pipe, n.List, n.ElseList)
			case *parse.ChainNode:
				visit(n.Node)
			case *parse.PipeNode:
				for _, command := range n.Cmds {
					visit(command.Args...)
				}
			}
		}
	}
	for _, tree := range trees {
		visit(tree.Root)
	}
	return positions
}

var undefinedFunction = regexp.MustCompile(`function "(\w+)" not defined`)

// explainHelm4Function adds to an error about a call that could not be rewritten.
func explainHelm4Function(err error) error {
	if m := undefinedFunction.FindStringSubmatch(err.Error()); m != nil && helm4Name.MatchString(m[1]) {
		return fmt.Errorf("%w: it is one of Helm 4's, which work neither in text given to tpl nor in a chart that uses getHostByName", err)
	}
	return err
}

func mustToTOML(value any) (string, error) {
	text, err := toml.Marshal(value)
	return string(text), err
}

var errNoDuration = errors.New(`a duration must be a number of seconds, or text such as "1h30m"`)

func toDuration(value any) (time.Duration, error) {
	if d, ok := value.(time.Duration); ok {
		return d, nil
	}
	text := strings.TrimSpace(fmt.Sprint(value))
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	seconds, err := strconv.ParseFloat(text, 64)
	nanoseconds := seconds * float64(time.Second)
	if err != nil || math.IsNaN(nanoseconds) || math.Abs(nanoseconds) >= math.MaxInt64 {
		return 0, errNoDuration
	}
	return time.Duration(nanoseconds), nil
}

// measure and toMultiple take what is no duration for zero, as Helm 4 does.
func measure[T any](in func(time.Duration) T) func(any) T {
	return func(value any) T {
		d, _ := toDuration(value)
		return in(d)
	}
}

func toMultiple(adjust func(d, multiple time.Duration) time.Duration) func(any, any) time.Duration {
	return func(value, multiple any) time.Duration {
		d, _ := toDuration(value)
		m, _ := toDuration(multiple)
		return adjust(d, m)
	}
}
