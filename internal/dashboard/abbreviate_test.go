package dashboard

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestALabelKeepsThePartThatDiffers(t *testing.T) {
	for name, c := range map[string]struct{ names, want string }{
		"short names":     {"eu-1 eu-2", "eu-1 eu-2"},
		"a single name":   {"gke-acme-prod-europe-west1-ams", "gke-acme-prod-europe-west1-ams"},
		"a shared start":  {"gke-acme-prod-europe-west1-ams gke-acme-prod-europe-west1-fra", "…ams …fra"},
		"a shared end":    {"ams.prod.clusters.acme.example fra.prod.clusters.acme.example", "ams… fra…"},
		"both":            {"acme-retail-store-0417-edge-production acme-retail-store-0418-edge-production", "…0417… …0418…"},
		"two differences": {"gke-acme-prod-europe-west1-ams gke-acme-prod-us-east1-nyc", "…europe-west1-ams …us-east1-nyc"},
		"two families": {
			"gke-acme-prod-europe-west1-ams gke-acme-prod-europe-west1-fra eks-acme-prod-europe-west1-ams eks-acme-prod-europe-west1-fra local",
			"gke…europe-west1-ams gke…europe-west1-fra eks…europe-west1-ams eks…europe-west1-fra local",
		},
		"a deep tree": {
			"shop-platform-dns shop-clusters-ingress shop-clusters-monitoring-loki shop-clusters-monitoring-prometheus-operator shop-clusters-monitoring-prometheus-crds",
			"shop-platform-dns …clusters-ingress …monitoring-loki …prometheus-operator …prometheus-crds",
		},
		"one starts another": {"platform-services-monitoring-loki platform-services-monitoring-loki-canary", "…loki …loki-canary"},
		"no separators":      {"acmeproductioneuropewest1ams acmeproductioneuropewest1fra", "…neuropewest1ams …neuropewest1fra"},
		"not ASCII":          {"plateforme-équipe-données-zürich plateforme-équipe-données-genève", "…zürich …genève"},
		"no alphabet":        {"本番環境基盤監視系統共通東日本地域第一拠点東京 本番環境基盤監視系統共通東日本地域第一拠点大阪", "…統共通東日本地域第一拠点東京 …統共通東日本地域第一拠点大阪"},
	} {
		names := strings.Fields(c.names)
		if got := strings.Join(abbreviate(names, names, 20), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestNoTwoLabelsReadTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"-", "-", ".", "a", "ab", "prod", "production", "1", "10", "é", "e\u0301", "東京", "…", "europewestmonitoring"}
	for range 500 {
		words := make([]string, 4+random.IntN(10))
		var names []string
		for range 2 + random.IntN(30) {
			for i := range words {
				if words[i] == "" || random.IntN(len(words)) == 0 {
					words[i] = parts[random.IntN(len(parts))]
				}
			}
			names = append(names, strings.Join(words[:len(words)-random.IntN(2)], ""))
		}
		slices.Sort(names)
		names = slices.Compact(names)
		labels := abbreviate(names, names, 20)
		for i, label := range labels {
			if slices.Index(labels, label) != i || !utf8.ValidString(label) || len(label) > len(names[i]) || label == "" {
				t.Fatalf("%q reads %q among %q", names[i], label, labels)
			}
		}
	}
}
