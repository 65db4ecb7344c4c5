apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotagroups.fairweir.io
spec:
  group: fairweir.io
  scope: Cluster
  names:
    kind: QuotaGroup
    listKind: QuotaGroupList
    singular: quotagroup
    plural: quotagroups
    shortNames: [qg]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Min, type: string, jsonPath: .status.columns.min}
        - {name: Max, type: string, jsonPath: .status.columns.max}
        - {name: Used, type: string, jsonPath: .status.columns.used}
        - {name: Runtime, type: string, priority: 1, jsonPath: .status.columns.runtime}
        - {name: Waiting, type: integer, jsonPath: .status.waitingPods}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A group of pods with a guarantee and a ceiling, which lends what it does not use.
          type: object
          x-kubernetes-validations:
            - rule: >-
                !(self.metadata.name in
                ['root', 'koordinator-root-quota', 'koordinator-default-quota', 'koordinator-system-quota'])
              message: the name is reserved for a built-in group
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                # The one-item lists name the two amounts. Before 1.34 the API server ignores an amount's maxLength, and
                # finds the rule too costly if it reads them directly.
                - rule: >-
                    !has(self.min) || !has(self.max) || self.min.all(name, !(name in self.max)
                    || [self.min[name]].all(least, [self.max[name]].all(most,
                    !quantity(string(least)).isGreaterThan(quantity(string(most))))))
                  message: min must not be more than max
                  fieldPath: .min
              properties:
                parent:
                  description: The QuotaGroup or ElasticQuota that this group is a part of. Omit it for a top-level group.
                  type: string
                  maxLength: 253
                  pattern: '^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$'
                namespaces:
                  description: Pods of these namespaces that name no group belong to this one.
                  type: array
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    maxLength: 63
                    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                namespaceSelector:
                  description: >-
                    The group also gets the namespaces with these labels, unless another group lists them or an older
                    one selects them. An empty selector matches all but the system namespaces.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: &label
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key: {type: string, minLength: 1}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: *label}
                min:
                  description: The guarantee. Other groups may borrow what is idle, until this group needs it.
                  <<: &amounts
                    type: object
                    maxProperties: 128
                    x-kubernetes-validations:
                      - rule: self.all(name, name.matches('^[!-~]+$') && size(name) <= 512)
                        message: a resource name is ASCII with no spaces, such as cpu or nvidia.com/gpu
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maxLength: 64
                      pattern: '^\+?(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?\d\d?)?$'
                max:
                  description: >-
                    The ceiling, however much of the cluster is idle. An omitted resource has the parent's max, and in a
                    top-level group no ceiling.
                  <<: *amounts
                weight:
                  description: >-
                    Groups that want more than their min share spare capacity in proportion to their weights. A group
                    with a weight of zero never borrows. An omitted resource has the group's max as its weight or, with
                    no ceiling, its min or at least 1.
                  <<: *amounts
                lendingLimit:
                  description: >-
                    How much of its unused min the group lends at most. The rest is kept free for it. It lends all of a
                    resource that is omitted.
                  <<: *amounts
                budget:
                  description: >-
                    Once the group and its descendants have used these resource-hours, it starts nothing above its
                    effective min until the next period. Running pods stay.
                  type: object
                  required: [period, hours]
                  properties:
                    period:
                      description: How often the budget starts afresh. Days are in UTC, and a week starts on Monday.
                      type: string
                      enum: [Day, Week, Month]
                    hours:
                      description: >-
                        The resource-hours for each period. 2 GPUs that are used for 3 hours count as 6. Use within the
                        min counts too.
                      <<: *amounts
                      minProperties: 1
                reserveAfter:
                  description: >-
                    How long a pod that does not fit lets smaller ones pass, such as `10m`. With `0s` the order is strict.
                    With `never`, smaller pods of the same priority always pass. The default is the parent's, or else
                    the server's --reserve-after.
                  type: string
                  maxLength: 64
                  pattern: '^(never|(\d{1,9}(\.\d{1,9})?(ms|s|m|h|d))+)$'
                minRuntime:
                  description: >-
                    How long a pod runs before it can be evicted for another group's share. It can still be
                    evicted sooner for another group's guarantee. The default is the parent's, or else none.
                  type: string
                  maxLength: 64
                  pattern: '^(\d{1,9}(\.\d{1,9})?(ms|s|m|h|d))+$'
            status:
              description: Written by fairweir. Its figures take in the group's descendants.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                  format: int64
                used:
                  description: What the group's admitted pods request.
                  <<: &figures
                    type: object
                    additionalProperties: {type: string}
                request:
                  description: >-
                    What the group's pods ask for, running or waiting. It is never less than the part of the min that
                    the group does not lend.
                  <<: *figures
                runtime:
                  description: The group's share, which is what it may use now. It moves with what the groups ask for.
                  <<: *figures
                effectiveMin:
                  description: The min, scaled down only where the cluster cannot cover all the mins.
                  <<: *figures
                waitingPods:
                  description: How many pods wait for quota or for a node.
                  type: integer
                columns:
                  description: The rounded text that `kubectl get` prints for min, max, used and runtime.
                  <<: *figures
                invalid:
                  description: >-
                    While the object is invalid, JSON with its problems and any earlier spec that is in force.
                    A restarted server reads it.
                  type: string
                conditions:
                  description: Ready is true while the spec is valid and in force.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
