package config

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"

	"github.com/pushboat/pushboat/api/v1alpha1"
)

// errOtherKind marks an object that is not part of the configuration.
var errOtherKind = errors.New("is not a kind that configures Pushboat")

// add validates one object and appends it.
func (o *Objects) add(u *unstructured.Unstructured) error {
	if u.GetNamespace() == "" {
		u.SetNamespace(metav1.NamespaceDefault)
	}
	ours := u.GetAPIVersion() == v1alpha1.APIVersion || u.GetAPIVersion() == v1alpha1.FleetAPIVersion
	switch kind := u.GetKind(); {
	case ours && kind == "GitRepo":
		repo := &v1alpha1.GitRepo{}
		o.Repos = append(o.Repos, repo)
		if err := checkRepoFormats(u); err != nil {
			return err
		}
		return decode(u, repo, func() error { return ValidateRepo(repo) })
	case ours && kind == "Cluster":
		cluster := &v1alpha1.Cluster{}
		o.Clusters = append(o.Clusters, &Cluster{Cluster: cluster})
		return decode(u, cluster, func() error { return validateCluster(cluster) })
	case ours && kind == "ClusterGroup":
		group := &v1alpha1.ClusterGroup{}
		o.Groups = append(o.Groups, group)
		return decode(u, group, func() error { return validateSelector("spec.selector", group.Spec.Selector) })
	case ours && kind == "Policy":
		policy := &v1alpha1.Policy{}
		o.Policies = append(o.Policies, policy)
		return decode(u, policy, func() error { return validatePatterns("gitRepo.allowedRepoPatterns", policy.GitRepo) })
	case ours && kind == "GitRepoRestriction":
		restriction := &v1alpha1.GitRepoRestriction{}
		o.Restrictions = append(o.Restrictions, restriction)
		return decode(u, restriction, func() error {
			return errors.Join(validatePatterns("allowedRepoPatterns", restriction.SourceRules),
				validateSelector("allowedTargetNamespaceSelector", restriction.AllowedTargetNamespaceSelector))
		})
	case u.GetAPIVersion() == "v1" && kind == "Secret":
		secret := &corev1.Secret{}
		o.Secrets = append(o.Secrets, secret)
		if err := checkSecretData(u); err != nil {
			return err
		}
		return decode(u, secret, func() error { mergeStringData(secret); return nil })
	case u.GetAPIVersion() == "v1" && kind == "ConfigMap":
		configMap := &corev1.ConfigMap{}
		o.ConfigMaps = append(o.ConfigMaps, configMap)
		return decode(u, configMap, func() error { return nil })
	case meantForUs(u):
		return fmt.Errorf("unknown kind %s of %s: want GitRepo, Cluster or ClusterGroup of %s, or Secret or ConfigMap of v1", kind, u.GetAPIVersion(), v1alpha1.APIVersion)
	default:
		return errOtherKind
	}
}

// meantForUs tells a slip in kind or apiVersion from another program's object.
func meantForUs(u *unstructured.Unstructured) bool {
	version := strings.ToLower(u.GetAPIVersion())
	switch strings.TrimSuffix(strings.ToLower(u.GetKind()), "s") {
	case "gitrepo", "clustergroup", "secret":
		return true
	case "cluster":
		return strings.HasPrefix(version, "fleet") || strings.HasPrefix(version, "pushboat") || !strings.Contains(version, "/")
	default:
		return strings.HasPrefix(version, v1alpha1.Group)
	}
}

// fieldError is a fault in the field with a path such as "spec.targets[0].name".
type fieldError struct{ path, message string }

func (e *fieldError) Error() string { return e.message }

func fieldErrorf(path, format string, args ...any) error {
	return &fieldError{path, path + fmt.Sprintf(format, args...)}
}

// decode refuses unknown fields, because a misspelt one can widen a selector
// to every cluster, or a path to the whole repository.
func decode(u *unstructured.Unstructured, into any, validate func() error) error {
	if problems := validation.IsDNS1123Subdomain(u.GetName()); len(problems) > 0 {
		return fmt.Errorf("metadata.name: %s", problems[0])
	}
	if problems := validation.IsDNS1123Label(u.GetNamespace()); len(problems) > 0 {
		return fmt.Errorf("metadata.namespace: %s", problems[0])
	}
	delete(u.Object, "status")
	data, err := json.Marshal(u.Object)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(data, into)
	if err != nil {
		return explain(err)
	}
	if len(unknown) == 0 {
		return validate()
	}
	fault := &fieldError{message: strings.ReplaceAll(errors.Join(unknown...).Error(), "\n", ", ")}
	if first := strictjson.FieldError(nil); errors.As(unknown[0], &first) {
		fault.path = first.FieldPath()
	}
	return fault
}

// explain words a value of the wrong type in YAML's terms rather than Go's.
func explain(err error) error {
	var wrong *json.UnmarshalTypeError
	if !errors.As(err, &wrong) {
		return err
	}
	// The path also names the Go structs that are embedded on the way.
	path := strings.ReplaceAll(wrong.Field, "AgentSettings.", "")
	want := "a whole number"
	switch wrong.Type.Kind() {
	case reflect.String:
		if want = "text"; wrong.Value != "array" && wrong.Value != "object" {
			want += ": put it in quotes"
		}
	case reflect.Bool:
		want = "true or false"
	case reflect.Slice:
		want = "a list"
	case reflect.Map, reflect.Struct:
		want = "a map"
	}
	return fieldErrorf(path, " must be %s", want)
}

// checkRepoFormats covers the fields whose decoders' errors do not name them.
func checkRepoFormats(u *unstructured.Unstructured) error {
	spec, _ := u.Object["spec"].(map[string]any)
	for _, field := range []string{"pollingInterval", "imageScanInterval"} {
		text, _ := spec[field].(string)
		if _, err := time.ParseDuration(text); err != nil && spec[field] != nil {
			return fieldErrorf("spec."+field, " must be a duration with a unit, such as 30s or 5m")
		}
	}
	text, _ := spec["caBundle"].(string)
	if _, err := base64.StdEncoding.DecodeString(text); err != nil {
		return fieldErrorf("spec.caBundle", " must be PEM certificates, encoded in base64")
	}
	return nil
}

// checkSecretData names the key at fault, and never quotes its value.
func checkSecretData(u *unstructured.Unstructured) error {
	for _, field := range []string{"data", "stringData"} {
		entries, _ := u.Object[field].(map[string]any)
		for key, value := range entries {
			if len(validation.IsConfigMapKey(key)) > 0 { // as in {token:value}, so the key may hold the value
				return fieldErrorf(field, " has a key with more than letters, digits, '-', '_' and '.'; is a space missing after a colon?")
			}
			text, ok := value.(string)
			if !ok && value != nil {
				return fieldErrorf(field+"."+key, " is not a string: put it in quotes")
			}
			if _, err := base64.StdEncoding.DecodeString(text); err != nil && field == "data" {
				return fieldErrorf("data."+key, " is not base64: plain text goes under stringData")
			}
		}
	}
	return nil
}

func mergeStringData(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

// ValidateRepo checks what can be known without git or a cluster.
func ValidateRepo(repo *v1alpha1.GitRepo) error {
	spec := repo.Spec
	if strings.TrimSpace(spec.Repo) == "" {
		return errors.New("spec.repo is required")
	}
	if spec.PollingInterval != nil && spec.PollingInterval.Duration < 0 {
		return errors.New("spec.pollingInterval is negative")
	}
	if _, err := regexp.Compile(spec.HelmRepoURLRegex); err != nil {
		return fmt.Errorf("spec.helmRepoURLRegex: %w", err)
	}
	if problems := validation.IsDNS1123Label(spec.TargetNamespace); spec.TargetNamespace != "" && len(problems) > 0 {
		return fmt.Errorf("spec.targetNamespace: %s", problems[0])
	}
	var faults []error
	target := func(field string, t v1alpha1.Target) {
		faults = append(faults, validateSelector(field+".clusterSelector", t.ClusterSelector), validateSelector(field+".clusterGroupSelector", t.ClusterGroupSelector))
	}
	for i, t := range spec.Targets {
		target(fmt.Sprintf("spec.targets[%d]", i), t)
	}
	if strategy := spec.RolloutStrategy; strategy != nil {
		strategy.Check(func(key, problem string) {
			faults = append(faults, fieldErrorf("spec.rolloutStrategy."+key, " %s", problem))
		})
		for i, p := range strategy.Partitions {
			target(fmt.Sprintf("spec.rolloutStrategy.partitions[%d]", i), p.Target)
		}
	}
	return cmp.Or(faults...)
}

func validateCluster(cluster *v1alpha1.Cluster) error {
	if cluster.Spec.KubeConfigFile != "" && cluster.Spec.KubeConfigSecret != "" {
		return errors.New("spec has both kubeConfigFile and kubeConfigSecret: keep one")
	}
	if values := cluster.Spec.TemplateValues; values != nil && len(values.Raw) > 0 && values.Raw[0] != '{' {
		return errors.New("spec.templateValues must be a map")
	}
	return nil
}

func validateSelector(field string, selector *metav1.LabelSelector) error {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

func validatePatterns(field string, rules v1alpha1.SourceRules) error {
	for _, pattern := range rules.AllowedRepoPatterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	return nil
}

func validNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }
