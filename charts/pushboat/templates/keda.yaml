{{- if .Values.keda.enabled }}
{{- $name := include "pushboat.name" . }}
{{- $external := .Values.externalRedis }}
{{- $authenticated := or (not $external.addresses) $external.existingSecret $external.caSecret }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "pushboat.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}-worker}
  minReplicaCount: {{ int .Values.keda.minReplicas }}
  maxReplicaCount: {{ int .Values.keda.maxReplicas }}
  triggers:
    {{- range list "changes" "bulk" "background" }}
    - name: {{ . }}
      type: {{ if $external.sentinelMaster }}redis-sentinel-streams{{ else if $external.cluster }}redis-cluster-streams{{ else }}redis-streams{{ end }}
      metadata:
        {{- if $external.sentinelMaster }}
        addresses: {{ join "," $external.addresses | quote }}
        sentinelMaster: {{ quote $external.sentinelMaster }}
        {{- else if $external.cluster }}
        addresses: {{ join "," $external.addresses | quote }}
        {{- else }}
        address: {{ first $external.addresses | default (include "pushboat.redisAddress" $) | quote }}
        {{- end }}
        {{- with $external.username }}
        username: {{ quote . }}
        {{- end }}
        {{- if not $external.caSecret }}
        enableTLS: {{ quote $external.tls }}
        {{- end }}
        databaseIndex: {{ int $external.database | quote }}
        stream: "{pushboat}:v1:queue:{{ . }}"
        consumerGroup: workers
        lagCount: {{ int $.Values.keda.lagPerWorker | quote }}
        activationLagCount: "1"
      {{- if $authenticated }}
      authenticationRef: {name: {{ $name }}-redis}
      {{- end }}
    {{- end }}
{{- if $authenticated }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "pushboat.metadata" (list . "redis") | nindent 2 }}
spec:
  secretTargetRef:
    {{- if not $external.addresses }}
    - {parameter: password, name: {{ include "pushboat.secretName" . | quote }}, key: redis-password}
    {{- end }}
    {{- with $external.existingSecret }}
    - {parameter: password, name: {{ quote . }}, key: {{ quote $external.passwordKey }}}
    {{- end }}
    {{- with $external.sentinelPasswordKey }}
    - {parameter: sentinelPassword, name: {{ quote $external.existingSecret }}, key: {{ quote . }}}
    {{- end }}
    {{- with $external.caSecret }}
    - {parameter: tls, name: {{ $name }}-keda, key: tls}
    - {parameter: ca, name: {{ quote . }}, key: ca.crt}
    {{- end }}
{{- end }}
{{- if $external.caSecret }}
---
# KEDA takes a private CA only when the switch for TLS comes from a Secret too.
apiVersion: v1
kind: Secret
metadata:
  {{- include "pushboat.metadata" (list . "keda") | nindent 2 }}
stringData: {tls: enable}
{{- end }}
{{- end }}
