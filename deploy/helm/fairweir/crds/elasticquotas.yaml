# The group and version are Koordinator's, so that its users' manifests apply unchanged. As there, status is
# not a subresource, so one patch writes both status.used and the runtime and request annotations.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.sigs.k8s.io
  annotations:
    # The API server demands this annotation for any group under k8s.io.
    api-approved.kubernetes.io: unapproved, a compatible definition of an existing API
spec:
  group: scheduling.sigs.k8s.io
  scope: Namespaced
  names:
    kind: ElasticQuota
    listKind: ElasticQuotaList
    singular: elasticquota
    plural: elasticquotas
    shortNames: [eq]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Parent
          type: string
          jsonPath: .metadata.labels.quota\.scheduling\.koordinator\.sh/parent
        - name: Min
          type: string
          jsonPath: .spec.min
        - name: Max
          type: string
          jsonPath: .spec.max
        - name: Used
          type: string
          jsonPath: .status.used
        - name: Runtime
          description: The group's share, which is what it may use now.
          type: string
          jsonPath: .metadata.annotations.quota\.scheduling\.koordinator\.sh/runtime
        - name: Request
          description: What the group's pods ask for, running or waiting.
          type: string
          jsonPath: .metadata.annotations.quota\.scheduling\.koordinator\.sh/request
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A group of pods with a guarantee and a ceiling, which lends what it does not use.
          type: object
          properties:
            spec:
              type: object
              properties:
                min:
                  description: The guarantee. Other groups may borrow what is idle, until this group needs it.
                  type: object
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    pattern: '^\+?(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?\d+)?$'
                max:
                  description: The ceiling, however much of the cluster is idle.
                  type: object
                  additionalProperties: *quantity
            status:
              type: object
              properties:
                used:
                  description: What the group's admitted pods request. Written by fairweir.
                  type: object
                  additionalProperties: *quantity
