apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flavors.fairweir.io
spec:
  group: fairweir.io
  scope: Cluster
  names:
    kind: Flavor
    listKind: FlavorList
    singular: flavor
    plural: flavors
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Order, type: integer, jsonPath: .spec.order}
        - {name: Node labels, type: string, jsonPath: .spec.nodeLabels}
        - {name: Capacity, type: string, jsonPath: .spec.capacity}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A named set of nodes, such as one GPU model. A quota names a resource on them as RESOURCE@FLAVOR.
          type: object
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              type: object
              properties:
                nodeLabels:
                  description: >-
                    A node has the flavor if it has all of these labels. A node that matches several flavors has the
                    one with the most labels.
                  type: object
                  maxProperties: 32
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - rule: >-
                        self.all(key, key.matches(
                        '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
                        && key.matches('^([^/]{1,253}/)?[^/]{1,63}$'))
                      message: each key is a label's key, such as nvidia.com/gpu.product
                  additionalProperties:
                    type: string
                    maxLength: 63
                    pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                order:
                  description: >-
                    A pod that accepts several flavors tries the one with the lowest order first. Flavors of equal order
                    go by name. The default is 0.
                  type: integer
                  format: int32
                  minimum: -2147483648
                  maximum: 2147483647
                capacity:
                  description: >-
                    The amounts to share of this flavor, in place of what its nodes have. In gate mode, state how far an
                    autoscaler may grow them. For an omitted resource, the amount is what the nodes have.
                  type: object
                  maxProperties: 128
                  x-kubernetes-validations:
                    - rule: self.all(name, name.matches('^[!-?A-~]+$') && size(name) <= 512)
                      message: name the plain resource, such as nvidia.com/gpu, with no flavor and no spaces
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    maxLength: 64
                    pattern: '^\+?(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?\d\d?)?$'
