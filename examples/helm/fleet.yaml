defaultNamespace: storefront
helm:
  chart: chart
  releaseName: storefront
  values:
    replicas: 2
