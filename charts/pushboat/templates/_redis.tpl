{{- define "pushboat.redisAddress" -}}
{{ include "pushboat.name" . }}-redis.{{ .Release.Namespace }}.svc:6379
{{- end }}

{{- define "pushboat.externalRedisURL" -}}
{{- with .Values.externalRedis -}}
{{- $user := .username | urlquery | replace "+" "%20" -}}
{{- ternary "rediss" "redis" .tls }}://
{{- if .sentinelMaster -}}
  {{- if .sentinelPasswordKey }}:$(SENTINEL_PASSWORD)@{{ end -}}
  {{ first .addresses }}/{{ int .database }}?master_name={{ urlquery .sentinelMaster }}
  {{- range rest .addresses }}&addr={{ urlquery . }}{{ end -}}
  {{- if $user }}&username={{ $user }}{{ end -}}
{{- else -}}
  {{- if $user }}{{ $user }}@{{ end -}}
  {{ first .addresses }}/{{ int .database }}
  {{- range $i, $address := rest .addresses }}{{ ternary "?" "&" (eq $i 0) }}addr={{ urlquery $address }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* The environment that leads a program to Redis. */}}
{{- define "pushboat.redisEnv" -}}
{{- $external := .Values.externalRedis -}}
{{- if $external.addresses -}}
{{- if $external.sentinelPasswordKey -}}
{{ include "pushboat.secretEnv" (list "SENTINEL_PASSWORD" $external.existingSecret $external.sentinelPasswordKey false) }}
{{ end -}}
- name: PUSHBOAT_REDIS_URL
  value: {{ include "pushboat.externalRedisURL" . | quote }}
{{- if $external.existingSecret }}
{{ include "pushboat.secretEnv" (list "PUSHBOAT_REDIS_PASSWORD" $external.existingSecret $external.passwordKey false) }}
{{- end }}
{{- else -}}
- name: PUSHBOAT_REDIS_URL
  value: redis://{{ include "pushboat.redisAddress" . }}
{{ include "pushboat.secretEnv" (list "PUSHBOAT_REDIS_PASSWORD" (include "pushboat.secretName" .) "redis-password" false) }}
{{- end }}
{{- end }}

{{/* A component's volumes and mounts, less its own. Both take (list $ COMPONENT). */}}
{{- define "pushboat.volumes" -}}
- name: tmp
  emptyDir: {}
{{- with (first .).Values.externalRedis.caSecret }}
- name: redis-ca
  secret:
    secretName: {{ quote . }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- range (get (first .).Values (last .)).extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "pushboat.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if (first .).Values.externalRedis.caSecret }}
- {name: redis-ca, mountPath: /etc/pushboat/redis, readOnly: true}
{{- end }}
{{- range (get (first .).Values (last .)).extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}
