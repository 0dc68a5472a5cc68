package bundle

import (
	"encoding/json"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// unsupported lists the known keys that have no effect. A key is fatal when
// deploying without it would deploy the wrong thing.
var unsupported = []struct {
	key   string
	fatal bool
}{
	{"targets", true},
	{"targetCustomizations", true},
	{"overrideTargets", true},
	{"paused", true},
	{"serviceAccount", true},
	{"yaml.overlays", true},
	{"helm.repo", true},
	{"helm.valuesFiles", true},
	{"helm.valuesFrom", true},
	{"helm.templateValues", true},

	{"labels", false},
	{"targetCustomizationMode", false},
	{"dependsOn", false},
	{"rolloutStrategy", false},
	{"imageScans", false},
	{"namespaceLabels", false},
	{"namespaceAnnotations", false},
	{"downstreamResources", false},
	{"diff", false},
	{"ignore", false},
	{"correctDrift", false},
	{"helm.version", false},
	{"helm.timeoutSeconds", false},
	{"helm.waitForJobs", false},
	{"helm.atomic", false},
	{"helm.force", false},
	{"helm.disableDNS", false},
	{"helm.skipSchemaValidation", false},
	{"helm.disableDependencyUpdate", false},
}

var (
	remoteChart = regexp.MustCompile(`^([a-z0-9]+::|[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:|(github\.com|gitlab\.com|bitbucket\.org)/)`)
	// clusterValue matches, in JSON, the values that depend on the cluster.
	clusterValue = regexp.MustCompile(`\$\{|":"global\.fleet\.clusterLabels\.`)
)

// localChart returns Chart if it names a folder rather than a download.
func (h Helm) localChart() string {
	if h.Repo != "" || remoteChart.MatchString(h.Chart) {
		return ""
	}
	return h.Chart
}

func validName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

func (o *optionsFile) validate() {
	c := &o.config
	check := func(key string, ok bool, format string, args ...any) {
		if !ok {
			o.reject(key, o.problem(key, key+" "+format, args...))
		}
	}
	if name := c.Name; name != "" && !validName(name) {
		check("name", false, `%q must be at most 253 lower-case letters, digits, "-" and ".", and start and end with a letter or digit`, name)
		c.Name = ""
	}
	const label = `%q must be at most %d lower-case letters, digits and "-", and start and end with a letter or digit`
	check("namespace", c.Namespace == "" || len(validation.IsDNS1123Label(c.Namespace)) == 0,
		label, c.Namespace, validation.DNS1123LabelMaxLength)
	check("defaultNamespace", c.DefaultNamespace == "" || len(validation.IsDNS1123Label(c.DefaultNamespace)) == 0,
		label, c.DefaultNamespace, validation.DNS1123LabelMaxLength)
	release := c.Helm.ReleaseName
	check("helm.releaseName", release == "" || (validName(release) && len(release) <= maxNameLength), label, release, maxNameLength)
	check("helm.maxHistory", c.Helm.MaxHistory >= 0, "must not be negative")
	check("helm.chart", c.Helm.Repo != "" || c.Helm.localChart() == c.Helm.Chart,
		"names a remote chart, which is not supported yet; copy the chart into the repository")
	values, _ := json.Marshal(c.Helm.Values) // They came from JSON.
	check("helm.values", c.Helm.DisablePreProcess || !clusterValue.Match(values),
		"uses ${ } or global.fleet.clusterLabels, which is not supported yet; if the text is meant as it stands, set helm.disablePreProcess")
	o.reportUnsupported()
}

func (o *optionsFile) reportUnsupported() {
	// Config's JSON has only the keys that are not empty.
	var set map[string]any
	text, _ := json.Marshal(o.config)
	_ = json.Unmarshal(text, &set)
	for _, u := range unsupported {
		block, key := set, u.key
		if outer, inner, nested := strings.Cut(u.key, "."); nested {
			block, _ = set[outer].(map[string]any)
			key = inner
		}
		switch {
		case block[key] == nil:
		case u.fatal:
			o.reject(u.key, o.problem(u.key, "%s is not supported yet, and the bundle is not deployed without it", u.key))
		default:
			o.warnings = append(o.warnings, o.problem(u.key, "%s is not supported yet, and has no effect", u.key))
		}
	}
}
