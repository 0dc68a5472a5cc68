package main

import (
	"fmt"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
	"github.com/pushboat/pushboat/internal/tunnel"
)

const gatewaySecret = "bench-gateway-s3cret-of-32-characters"

func (s *stage) parsedGatewaySecret() tunnel.Secret {
	secret, err := tunnel.ParseSecret(gatewaySecret)
	s.must(err)
	return secret
}

func (in *installation) startGateway() {
	m := &member{name: "gateway"}
	in.serve(m, "gateway", func() []string {
		m.workerListen, m.metrics = testenv.FreeAddr(in.t), testenv.FreeAddr(in.t)
		return []string{"--worker-listen", m.workerListen, "--metrics-listen", m.metrics, "--gateway-secret", gatewaySecret}
	})
	in.gateway = m
}

// gatewayURL leads straight to the gateway.
func (in *installation) gatewayURL() string { return "http://" + in.gateway.listen }

// ingressURL starts a proxy that ends TLS in front of the gateway, and returns its URL.
func (in *installation) ingressURL() string {
	return "https://" + testenv.NewIngress(in.t, testenv.Certificate(in.t), in.gateway.listen).Addr
}

func (p place) clusterKey() model.Name { return model.Name{Namespace: "default", Name: p.namespace} }

// invite adds a Cluster of the shop for each place, and returns the tokens of their agents.
// They lack a URL, since the gateway is best started afterwards: it then refuses no agent for a Cluster that it has yet to read.
func (in *installation) invite(places ...place) (tokens []tunnel.Token) {
	secret := in.parsedGatewaySecret()
	var documents []string
	for _, p := range places {
		token := tunnel.Invite(p.clusterKey(), "", secret)
		tokens = append(tokens, token)
		documents = append(documents, fmt.Sprintf("---\n{apiVersion: pushboat.dev/v1alpha1, kind: Cluster, metadata: {name: %[1]s, labels: {group: %[2]s}}, "+
			"spec: {tunnel: {publicKeys: [%[3]q], namespace: %[1]s}}}\n", p.namespace, shopName, token.Key.Public()))
	}
	in.configure(documents...)
	return tokens
}

// startAgent returns once the agent's tunnel is open.
func (in *installation) startAgent(p place, token tunnel.Token) {
	m := &member{name: "agent"}
	m.Process = testenv.Serve(in.t, func() testenv.Command {
		m.listen = testenv.FreeAddr(in.t)
		return in.command("agent", []string{"--token", token.Encode(), "--kubeconfig", p.api.real.KubeconfigFile(p.namespace), "--listen", m.listen})
	}, func() error { return testenv.GetOK("http://" + m.listen + "/readyz") })
	in.agent = m
}

// openTunnelledShop returns once one bundle is on each of the invited Clusters.
func (in *installation) openTunnelledShop(clusters int) *gitRepo {
	return in.openShop(smallBundles(0, 1, in.newValue()), clusters, "--gateway-secret", gatewaySecret)
}

// newTunnelledShop is newShop with one bundle, and a Cluster that is reached through an agent. The agent dials what address returns.
func (s *stage) newTunnelledShop(address func(*installation) string) (*gitRepo, place) {
	in, p := s.newInstallation(), s.newPlace(s.apis[0])
	token := in.invite(p)[0]
	in.startGateway()
	token.URL = address(in)
	in.startAgent(p, token)
	return in.openTunnelledShop(1), p
}
