apiVersion: v2
name: pushboat
description: Deploys git repositories to many Kubernetes clusters, and reads Rancher Fleet's formats
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [gitops, multi-cluster, fleet]
