package main

// These are the manifests of an application. Its method objects fills in the words that start with $.

const metadataTemplate = `metadata:
  name: $name
  labels:
    app.kubernetes.io/name: $name
    app.kubernetes.io/part-of: $app
`

const accountTemplate = "apiVersion: v1\nkind: ServiceAccount\n" + metadataTemplate

const roleTemplate = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\n" + metadataTemplate + `rules:
- apiGroups: [""]
  resources: [configmaps, pods]
  verbs: [get, list, watch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
`

const bindingTemplate = "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\n" + metadataTemplate + `roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: $part
subjects:
- kind: ServiceAccount
  name: $part
`

const settingsTemplate = "apiVersion: v1\nkind: ConfigMap\n" + metadataTemplate + `data:
  value: "$setting"
  host: "$host"
  server.conf: |
    listen = 0.0.0.0:8080
    read_timeout = 30s
    write_timeout = 30s
    max_connections = 512
    log_format = json
    log_level = info
`

const serviceTemplate = "apiVersion: v1\nkind: Service\n" + metadataTemplate + `spec:
  selector:
    app.kubernetes.io/name: $name
  ports:
  - name: http
    port: 80
    targetPort: http
`

const deploymentTemplate = "apiVersion: apps/v1\nkind: Deployment\n" + metadataTemplate + `spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: $name
  template:
    metadata:
      labels:
        app.kubernetes.io/name: $name
    spec:
      serviceAccountName: $part
      securityContext:
        runAsNonRoot: true
      containers:
      - name: main
        image: "registry.example.com/$app:$tag"
        args: [--config, /etc/app/server.conf]
        ports:
        - name: http
          containerPort: 8080
        env:
        - name: PUBLIC_HOST
          value: "$host"
        envFrom:
        - configMapRef:
            name: $part
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 256Mi}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
        volumeMounts:
        - name: settings
          mountPath: /etc/app
      volumes:
      - name: settings
        configMap:
          name: $name
`
