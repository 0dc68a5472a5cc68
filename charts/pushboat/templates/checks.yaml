{{- /* Values that contradict each other. values.schema.json checks each one alone. */ -}}
{{- /* Takes (list PREFIX VALUES), where VALUES may hold an ingress and an httpRoute. */ -}}
{{- define "pushboat.checkRoutes" }}
{{- $prefix := first . }}
{{- with (last .).ingress }}
{{- if and .enabled (not .host) }}
{{- fail (printf "%[1]singress.enabled needs %[1]singress.host" $prefix) }}
{{- end }}
{{- end }}
{{- with (last .).httpRoute }}
{{- if and .enabled (not (and .host .parentRefs)) }}
{{- fail (printf "%[1]shttpRoute.enabled needs %[1]shttpRoute.host and %[1]shttpRoute.parentRefs" $prefix) }}
{{- end }}
{{- end }}
{{- end }}
{{- /* Takes such VALUES, and gives "true" or nothing. */ -}}
{{- define "pushboat.twoHosts" }}
{{- if and (.ingress).enabled (.httpRoute).enabled (ne (.ingress).host (.httpRoute).host) }}true{{ end }}
{{- end }}
{{- with .Values.externalRedis }}
{{- if and (not .addresses) (or .cluster .sentinelMaster .existingSecret .username .tls .caSecret .database) }}
{{- fail "externalRedis is set, but externalRedis.addresses is empty" }}
{{- end }}
{{- if and (gt (len .addresses) 1) (not .sentinelMaster) (not .cluster) }}
{{- fail "for several externalRedis.addresses, set externalRedis.sentinelMaster or externalRedis.cluster" }}
{{- end }}
{{- if and .cluster (or .sentinelMaster .database) }}
{{- fail "externalRedis.cluster allows neither externalRedis.sentinelMaster nor externalRedis.database" }}
{{- end }}
{{- if and .sentinelPasswordKey (not (and .sentinelMaster .existingSecret)) }}
{{- fail "externalRedis.sentinelPasswordKey needs externalRedis.sentinelMaster and externalRedis.existingSecret" }}
{{- end }}
{{- if and .caSecret (not .tls) }}
{{- fail "externalRedis.caSecret needs externalRedis.tls" }}
{{- end }}
{{- end }}
{{- include "pushboat.checkRoutes" (list "" .Values) }}
{{- if gt (int .Values.keda.minReplicas) (int .Values.keda.maxReplicas) }}
{{- fail "keda.minReplicas is above keda.maxReplicas" }}
{{- end }}
{{- if include "pushboat.gatewayEnabled" . }}
{{- with .Values.gateway }}
{{- include "pushboat.checkRoutes" (list "gateway." .) }}
{{- if and (include "pushboat.twoHosts" .) (not .url) }}
{{- fail "gateway.ingress and gateway.httpRoute have different hosts: set gateway.url to the one that agents should use" }}
{{- end }}
{{- end }}
{{- else if or ((.Values.gateway).ingress).enabled ((.Values.gateway).httpRoute).enabled }}
{{- fail "gateway.ingress and gateway.httpRoute need gateway.enabled" }}
{{- end }}
{{- with .Values.dashboard }}
{{- include "pushboat.checkRoutes" (list "dashboard." .) }}
{{- if and (include "pushboat.twoHosts" .) (not $.Values.dashboardURL) }}
{{- fail "dashboard.ingress and dashboard.httpRoute have different hosts: set dashboardURL to the one that people should use" }}
{{- end }}
{{- end }}
{{- with .Values.oidc }}
{{- if .issuer }}
{{- if not .clientID }}
{{- fail "oidc.issuer needs oidc.clientID" }}
{{- end }}
{{- if and .clientSecret .existingSecret }}
{{- fail "set oidc.clientSecret or oidc.existingSecret, and not both" }}
{{- end }}
{{- if hasPrefix "system:" (.prefix | default "") }}
{{- fail "oidc.prefix must not start with system:, which Kubernetes reserves" }}
{{- end }}
{{- $url := include "pushboat.dashboardURL" $ }}
{{- if not $url }}
{{- fail "oidc.issuer needs the address to which the provider sends people back: enable dashboard.ingress or dashboard.httpRoute, or set dashboardURL" }}
{{- end }}
{{- if not (regexMatch `^(https://[^/]+|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?)/?$` $url) }}
{{- fail "with oidc.issuer, dashboardURL must have no path, and must start with https:// unless its host is localhost" }}
{{- end }}
{{- else if or .clientID .clientSecret .existingSecret .caSecret }}
{{- fail "oidc is set, but oidc.issuer is empty" }}
{{- end }}
{{- end }}
