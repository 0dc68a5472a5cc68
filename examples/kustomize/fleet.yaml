namespace: cache
kustomize:
  dir: production
