# A Widget has every kind of list and map that a schema can declare.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              size: {type: integer}
              note: {type: string}
              mode: {type: string, default: fast}
              optional: {type: string, nullable: true}
              optionalWithDefault: {type: string, nullable: true, default: usual}
              serial:
                type: string
                x-kubernetes-validations: [{rule: self == oldSelf, message: field is immutable}]
              settings: {type: object, additionalProperties: {type: string}}
              selector: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              backup:
                type: object
                properties:
                  schedule: {type: string}
                  keep: {type: integer, default: 7}
              plain: {type: array, items: {type: string}}
              tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
              steps:
                type: array
                x-kubernetes-list-type: atomic
                items: &item
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    value: {type: string}
                    weight: {type: integer, default: 1}
              members:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: *item
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [port, protocol]
                items:
                  type: object
                  required: [port]
                  properties:
                    port: {type: integer}
                    protocol: {type: string, default: TCP}
                    value: {type: string}
---
# A Gadget has two versions. The stored one has one more field, with a default.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: false
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties: &shared
              size: {type: integer}
              note: {type: string}
              members:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    value: {type: string}
  - name: v2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              <<: *shared
              policy: {type: string, default: deny}
