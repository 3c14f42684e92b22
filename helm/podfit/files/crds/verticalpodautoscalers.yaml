# Generated from deploy/crds by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names:
    kind: VerticalPodAutoscaler
    listKind: VerticalPodAutoscalerList
    plural: verticalpodautoscalers
    singular: verticalpodautoscaler
    shortNames:
    - vpa
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.updatePolicy.updateMode
    - name: CPU
      type: string
      jsonPath: .status.recommendation.containerRecommendations[0].target.cpu
    - name: Mem
      type: string
      jsonPath: .status.recommendation.containerRecommendations[0].target.memory
    - name: Provided
      type: string
      jsonPath: .status.conditions[?(@.type=='RecommendationProvided')].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: MinReplicas
      type: integer
      jsonPath: .spec.updatePolicy.minReplicas
      priority: 1
    - name: OOMSeconds
      type: integer
      jsonPath: .spec.updatePolicy.evictAfterOOMSeconds
      priority: 1
    schema:
      openAPIV3Schema:
        description: Keeps the CPU and memory requests of a workload's pods in line with what they use.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to size, and how.
            type: object
            required:
            - targetRef
            properties:
              targetRef:
                description: The workload whose pods are sized, in the same namespace. It can be a Deployment,
                  StatefulSet, DaemonSet, ReplicaSet, ReplicationController, Job, CronJob or custom kind. Name a
                  Deployment or CronJob itself, not its ReplicaSets or Jobs.
                type: object
                required:
                - kind
                - name
                properties:
                  apiVersion:
                    description: Its group and version, such as apps/v1.
                    type: string
                  kind:
                    description: Its kind, such as Deployment.
                    type: string
                  name:
                    description: Its name.
                    type: string
                x-kubernetes-map-type: atomic
              updatePolicy:
                description: Whether and how pods are changed.
                type: object
                properties:
                  updateMode:
                    description: Off only recommends. Initial sizes new pods. Recreate (the default) also evicts
                      running ones. InPlaceOrRecreate resizes them and evicts if that fails. InPlace resizes and
                      never evicts. Auto is a deprecated name for Recreate.
                    type: string
                    enum:
                    - 'Off'
                    - Initial
                    - Recreate
                    - InPlaceOrRecreate
                    - InPlace
                    - Auto
                  minReplicas:
                    description: Fewest live replicas at which a pod may be disrupted. Overrides --min-replicas.
                    type: integer
                    format: int32
                  evictionRequirements:
                    description: Conditions that must all hold before a pod is disrupted.
                    type: array
                    items:
                      type: object
                      required:
                      - changeRequirement
                      - resources
                      properties:
                        resources:
                          description: The requirement holds if it holds for any of these resources.
                          type: array
                          items:
                            type: string
                        changeRequirement:
                          description: Which way the target must differ from the present request.
                          type: string
                          enum:
                          - TargetHigherThanRequests
                          - TargetLowerThanRequests
                  evictAfterOOMSeconds:
                    description: A container OOM-killed within this many seconds of starting is acted on at once.
                      Overrides --evict-after-oom-threshold.
                    type: integer
                    format: int32
                    minimum: 1
              resourcePolicy:
                description: Bounds and settings for single containers.
                type: object
                properties:
                  containerPolicies:
                    description: One entry for each container. A named entry inherits nothing from "*".
                    type: array
                    items:
                      type: object
                      properties:
                        containerName:
                          description: The container this entry is for. "*" covers containers with no entry of their
                            own.
                          type: string
                        mode:
                          description: Off leaves the container as it is. Auto when absent.
                          type: string
                          enum:
                          - Auto
                          - 'Off'
                        minAllowed:
                          description: Floor for the recommendation. Zero or absent means no floor.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        maxAllowed:
                          description: Ceiling for the recommendation. Zero or absent means no ceiling.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        controlledResources:
                          description: Which of cpu and memory are sized. Both when absent, neither when empty.
                          type: array
                          items:
                            type: string
                        controlledValues:
                          description: When absent, a limit rises in proportion to its request and seldom falls.
                            RequestsAndLimits lets it fall too. RequestsOnly leaves limits alone.
                          type: string
                          enum:
                          - RequestsAndLimits
                          - RequestsOnly
                        oomBumpUpRatio:
                          description: What memory is multiplied by after an OOM kill. Overrides --oom-bump-up-ratio.
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        oomMinBumpUp:
                          description: Fewest bytes added after an OOM kill. Overrides --oom-min-bump-up-bytes.
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        memoryAggregationIntervalSeconds:
                          description: Length of the window from which one memory peak is kept. Overrides --memory-aggregation-interval.
                          type: integer
                          format: int32
                          minimum: 1
                        memoryAggregationIntervalCount:
                          description: For how many such windows the history of a removed container is kept.
                            Overrides --memory-aggregation-interval-count.
                          type: integer
                          format: int64
                          minimum: 1
                        startupBoost:
                          description: A boost for this container, in place of spec.startupBoost.
                          type: object
                          properties:
                            cpu:
                              description: Extra CPU from pod creation until the pod has been Ready for durationSeconds.
                              type: object
                              required:
                              - type
                              properties:
                                type:
                                  description: Whether the boost multiplies the request (Factor) or adds to it (Quantity).
                                  type: string
                                  enum:
                                  - Factor
                                  - Quantity
                                factor:
                                  description: What the CPU request is multiplied by. Only with type Factor.
                                  type: integer
                                  format: int32
                                quantity:
                                  description: CPU added to the request. Only with type Quantity.
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                durationSeconds:
                                  description: Seconds that the boost outlasts the pod turning Ready. 0 when absent.
                                  type: integer
                                  format: int32
                              x-kubernetes-validations:
                              - rule: (self.type == 'Factor') == has(self.factor)
                                message: set factor when type is Factor, and only then
                              - rule: (self.type == 'Quantity') == has(self.quantity)
                                message: set quantity when type is Quantity, and only then
              recommenders:
                description: 'The recommender that serves this object: at most one, "default" when absent.'
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: Its --recommender-name.
                      type: string
              startupBoost:
                description: A boost for every container that has none of its own.
                type: object
                properties:
                  cpu:
                    description: Extra CPU from pod creation until the pod has been Ready for durationSeconds.
                    type: object
                    required:
                    - type
                    properties:
                      type:
                        description: Whether the boost multiplies the request (Factor) or adds to it (Quantity).
                        type: string
                        enum:
                        - Factor
                        - Quantity
                      factor:
                        description: What the CPU request is multiplied by. Only with type Factor.
                        type: integer
                        format: int32
                      quantity:
                        description: CPU added to the request. Only with type Quantity.
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      durationSeconds:
                        description: Seconds that the boost outlasts the pod turning Ready. 0 when absent.
                        type: integer
                        format: int32
                    x-kubernetes-validations:
                    - rule: (self.type == 'Factor') == has(self.factor)
                      message: set factor when type is Factor, and only then
                    - rule: (self.type == 'Quantity') == has(self.quantity)
                      message: set quantity when type is Quantity, and only then
          status:
            description: What the autoscaler has worked out.
            type: object
            properties:
              recommendation:
                description: The latest recommendation.
                type: object
                properties:
                  containerRecommendations:
                    description: One entry for each container that is sized, sorted by name.
                    type: array
                    items:
                      type: object
                      required:
                      - target
                      properties:
                        containerName:
                          description: The container this entry is for.
                          type: string
                        target:
                          description: The requests the container should have, within its policy.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        lowerBound:
                          description: A request below this is too small.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        upperBound:
                          description: A request above this is wasteful.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        uncappedTarget:
                          description: The target before minAllowed and maxAllowed were applied.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              conditions:
                description: What is working and what is in the way.
                type: array
                items:
                  type: object
                  required:
                  - status
                  - type
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The generation this condition was worked out from.
                      type: integer
                      format: int64
                      minimum: 0
              observedGeneration:
                description: The generation that the recommender last read.
                type: integer
                format: int64
                minimum: 0
  - name: v1beta2
    served: false
    storage: false
    deprecated: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: Keeps the CPU and memory requests of a workload's pods in line with what they use.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to size, and how.
            type: object
            required:
            - targetRef
            properties:
              targetRef:
                description: The workload whose pods are sized, in the same namespace. It can be a Deployment,
                  StatefulSet, DaemonSet, ReplicaSet, ReplicationController, Job, CronJob or custom kind. Name a
                  Deployment or CronJob itself, not its ReplicaSets or Jobs.
                type: object
                required:
                - kind
                - name
                properties:
                  apiVersion:
                    description: Its group and version, such as apps/v1.
                    type: string
                  kind:
                    description: Its kind, such as Deployment.
                    type: string
                  name:
                    description: Its name.
                    type: string
                x-kubernetes-map-type: atomic
              updatePolicy:
                description: Whether and how pods are changed.
                type: object
                properties:
                  updateMode:
                    description: How recommendations reach pods.
                    type: string
                    enum:
                    - 'Off'
                    - Initial
                    - Recreate
                    - Auto
              resourcePolicy:
                description: Bounds and settings for single containers.
                type: object
                properties:
                  containerPolicies:
                    description: One entry for each container. A named entry inherits nothing from "*".
                    type: array
                    items:
                      type: object
                      properties:
                        containerName:
                          description: The container this entry is for. "*" covers containers with no entry of their
                            own.
                          type: string
                        mode:
                          description: Off leaves the container as it is. Auto when absent.
                          type: string
                          enum:
                          - Auto
                          - 'Off'
                        minAllowed:
                          description: Floor for the recommendation. Zero or absent means no floor.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        maxAllowed:
                          description: Ceiling for the recommendation. Zero or absent means no ceiling.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
          status:
            description: What the autoscaler has worked out.
            type: object
            properties:
              recommendation:
                description: The latest recommendation.
                type: object
                properties:
                  containerRecommendations:
                    description: One entry for each container that is sized, sorted by name.
                    type: array
                    items:
                      type: object
                      required:
                      - target
                      properties:
                        containerName:
                          description: The container this entry is for.
                          type: string
                        target:
                          description: The requests the container should have, within its policy.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        lowerBound:
                          description: A request below this is too small.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        upperBound:
                          description: A request above this is wasteful.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                        uncappedTarget:
                          description: The target before minAllowed and maxAllowed were applied.
                          type: object
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
              conditions:
                description: What is working and what is in the way.
                type: array
                items:
                  type: object
                  required:
                  - status
                  - type
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
