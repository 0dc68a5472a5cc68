# docs/install.md explains these values.

# Starts the name of every object. Default: the release's name, followed by
# "-pushboat" unless it has that word already.
fullnameOverride: ""

# No image is published: build one, and name it here.
image:
  repository: pushboat
  tag: "" # default: the chart's appVersion
  digest: "" # sha256:…, in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where people reach the dashboard, for the login and for the links in commit
# statuses and alerts. Default: https:// and the host of the route below.
dashboardURL: ""

# Either of these exposes the dashboard and the API, without /metrics and the
# health checks. A login needs HTTPS.
dashboard:
  ingress:
    enabled: false
    host: ""
    className: ""
    tlsSecret: ""
    annotations: {}
  httpRoute:
    enabled: false
    host: ""
    parentRefs: []
    annotations: {}

# Lets people log in through an OpenID Connect provider, once issuer is set.
oidc:
  issuer: ""
  clientID: ""
  # The client's secret, or a Secret of your own that has it. Neither, for a public client.
  clientSecret: ""
  existingSecret: ""
  clientSecretKey: client-secret # in existingSecret
  caSecret: "" # a Secret whose ca.crt signs the provider's certificate
  scopes: [] # default: openid, email, profile, and groups if the provider offers it
  usernameClaim: email
  groupsClaim: groups
  # Goes before a person's name and groups, so that they cannot pass for Kubernetes' own.
  prefix: "oidc:"
  session: 12h

logLevel: info
logFormat: json

# A Secret of your own, in place of the generated one. Its keys: webhook-secret,
# redis-password, gateway-secret (with gateway.enabled; 32 characters or more), and
# optionally api-token, api-read-token, previous-webhook-secret and
# previous-gateway-secret. Needed wherever Helm cannot read the cluster, as under
# `helm template`, since each rendering would make new values.
existingSecret: ""

localCluster:
  # Binds the worker to cluster-admin, so that a Cluster named `local` can deploy anything here.
  clusterAdmin: true
  # Namespaces that may have such a Cluster. Default: the release's, default and fleet-local.
  namespaces: []

rbac:
  # Adds reading GitRepos to Kubernetes' `view` role, and changing them to `edit` and `admin`.
  aggregate: false

# For the receiver, the worker and the gateway.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

receiver:
  replicas: 2
  # The webhook port's Service. The API's is always a ClusterIP.
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  disruptionBudget: true
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccountAnnotations: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 2 # ignored when keda.enabled
  # Part of the owner's mark on all that is deployed. Do not change it afterwards.
  installation: pushboat
  # Limit of the git cache, and of the chart cache.
  cacheMiB: 1024
  # Refuse kustomizations that name remote files or bases, instead of downloading those.
  disableRemoteKustomize: false
  # How long running jobs may go on once a pod is told to stop.
  shutdownGraceSeconds: 20
  # A worker and its rendering processes keep to this memory limit. Rendering one bundle may take a quarter of it, up to 1 GiB.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 4Gi}
  disruptionBudget: true
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccountAnnotations: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Takes tunnels from the agents of clusters that workers cannot dial. See docs/tunnels.md.
gateway:
  enabled: false
  replicas: 2
  # Where agents reach it, such as https://gateway.example.com. It goes into
  # registration tokens. Default: the host of the route below.
  url: ""
  # Either of these exposes /tunnel, a WebSocket, and nothing else.
  ingress:
    enabled: false
    host: ""
    className: ""
    tlsSecret: ""
    annotations: {}
  httpRoute:
    enabled: false
    host: ""
    parentRefs: []
    annotations: {}
  # The Service of the agents' port.
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  # How long requests may go on once a pod is told to stop.
  shutdownGraceSeconds: 20
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  disruptionBudget: true
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccountAnnotations: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The chart's own Redis, which is left out when externalRedis.addresses is set.
redis:
  image: redis:8.2-alpine
  # Past this, writes fail and nothing is evicted. Keep it at half the memory
  # limit: rewriting the append-only file can double the memory in use.
  maxMemory: 512mb
  persistence:
    enabled: true
    size: 2Gi
    storageClass: "" # default: the cluster's
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Redis 7 or later, or Valkey, with maxmemory-policy noeviction.
externalRedis:
  addresses: [] # one host:port; with cluster, any of its nodes; with sentinelMaster, the Sentinels
  cluster: false # a Redis Cluster; needed only for KEDA, or for several addresses
  sentinelMaster: ""
  database: 0
  username: ""
  # A Secret with the keys below. Without one, no password is sent.
  existingSecret: ""
  passwordKey: password
  sentinelPasswordKey: "" # its value becomes part of a URL: letters, digits and -._~ only
  tls: false
  caSecret: "" # a Secret whose ca.crt signs the server's certificate

# Either of these exposes POST /webhook, and nothing else.
ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}
httpRoute:
  enabled: false
  host: ""
  parentRefs: []
  annotations: {}

# Each list holds NetworkPolicy peers.
networkPolicy:
  enabled: true
  # Who may send webhooks. Empty: anyone.
  webhookFrom: []
  # Who may open a tunnel to the gateway. Empty: anyone.
  agentsFrom: []
  # Who may reach the API and metrics. Empty: nobody, except through kubectl port-forward.
  apiFrom:
    - namespaceSelector: {}
  # Who else may reach the API's port, while the dashboard has a route. Empty: anyone.
  dashboardFrom: []
  # Where the receiver finds the OIDC provider. Empty: any address, on the issuer's port.
  oidcTo: []
  # Who may reach the chart's Redis, besides Pushboat and KEDA.
  redisFrom: []
  # Where the receiver and the gateway find the Kubernetes API. Empty: any address, on these ports.
  kubernetesTo: []
  kubernetesPorts: [443, 6443, 8443]
  # Further egress rules for those two, such as for the servers behind Sentinels.
  receiverEgress: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

# Scales the workers on the lag of the streams. Needs KEDA 2.12 or later.
keda:
  enabled: false
  namespace: keda # where its operator runs, for the NetworkPolicy
  minReplicas: 2 # never 0: it is workers that turn due polls and retries into jobs
  maxReplicas: 10
  lagPerWorker: 50
