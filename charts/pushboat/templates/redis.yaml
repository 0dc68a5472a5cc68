{{- define "pushboat.redisConfig" -}}
bind * -::*
port 6379
dir /data
appendonly yes
appendfsync everysec
save ""
maxmemory {{ .Values.redis.maxMemory }}
maxmemory-policy noeviction
{{- end }}
{{- if not .Values.externalRedis.addresses }}
{{- $it := list . "redis" }}
{{- $values := .Values.redis }}
{{- $config := include "pushboat.redisConfig" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pushboat.metadata" $it | nindent 2 }}
data:
  redis.conf: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "pushboat.metadata" $it | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "pushboat.name" . }}-redis
  selector:
    matchLabels:
      {{- include "pushboat.selector" $it | nindent 6 }}
  template:
    metadata:
      # Without the version, so that upgrading Pushboat does not restart Redis.
      labels:
        {{- include "pushboat.selector" $it | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (sha256sum $config)) $values.podAnnotations | toJson }}
    spec:
      automountServiceAccountToken: false
      securityContext: {{ toJson $values.podSecurityContext }}
      {{- include "pushboat.placement" $it | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $values.image }}
          command: [redis-server]
          args: [/etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          env:
            {{- include "pushboat.secretEnv" (list "REDISCLI_AUTH" (include "pushboat.secretName" .) "redis-password" false) | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{ toJson $values.resources }}
          securityContext:
            {{- include "pushboat.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ include "pushboat.name" . }}-redis}
  {{- if not $values.persistence.enabled }}
        - name: data
          emptyDir: {}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $values.persistence.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pushboat.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "pushboat.selector" $it | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
