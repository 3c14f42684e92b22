# Generated from deploy/crds by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalercheckpoints.autoscaling.k8s.io
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names:
    kind: VerticalPodAutoscalerCheckpoint
    listKind: VerticalPodAutoscalerCheckpointList
    plural: verticalpodautoscalercheckpoints
    singular: verticalpodautoscalercheckpoint
    shortNames:
    - vpacheckpoint
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: One container's usage history, saved so that it outlives the recommender.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Whose history this is.
            type: object
            properties:
              vpaObjectName:
                description: The VerticalPodAutoscaler.
                type: string
              containerName:
                description: The container.
                type: string
          status:
            description: The history.
            type: object
            properties:
              version:
                description: Version of the stored format.
                type: string
              totalSamplesCount:
                description: How many samples went in.
                type: integer
              lastUpdateTime:
                description: When this was saved.
                type: string
                format: date-time
                nullable: true
              firstSampleStart:
                description: When the oldest sample was taken.
                type: string
                format: date-time
                nullable: true
              lastSampleStart:
                description: When the newest sample was taken.
                type: string
                format: date-time
                nullable: true
              cpuHistogram:
                description: CPU usage.
                type: object
                properties:
                  referenceTimestamp:
                    description: The moment that the decayed weights are relative to.
                    type: string
                    format: date-time
                    nullable: true
                  totalWeight:
                    description: Sum of the weights before they were scaled to integers.
                    type: number
                  bucketWeights:
                    description: Scaled weight of each bucket, by bucket index.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              memoryHistogram:
                description: Memory peaks.
                type: object
                properties:
                  referenceTimestamp:
                    description: The moment that the decayed weights are relative to.
                    type: string
                    format: date-time
                    nullable: true
                  totalWeight:
                    description: Sum of the weights before they were scaled to integers.
                    type: number
                  bucketWeights:
                    description: Scaled weight of each bucket, by bucket index.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
  - name: v1beta2
    served: false
    storage: false
    schema:
      openAPIV3Schema:
        description: One container's usage history, saved so that it outlives the recommender.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Whose history this is.
            type: object
            properties:
              vpaObjectName:
                description: The VerticalPodAutoscaler.
                type: string
              containerName:
                description: The container.
                type: string
          status:
            description: The history.
            type: object
            properties:
              version:
                description: Version of the stored format.
                type: string
              totalSamplesCount:
                description: How many samples went in.
                type: integer
              lastUpdateTime:
                description: When this was saved.
                type: string
                format: date-time
                nullable: true
              firstSampleStart:
                description: When the oldest sample was taken.
                type: string
                format: date-time
                nullable: true
              lastSampleStart:
                description: When the newest sample was taken.
                type: string
                format: date-time
                nullable: true
              cpuHistogram:
                description: CPU usage.
                type: object
                properties:
                  referenceTimestamp:
                    description: The moment that the decayed weights are relative to.
                    type: string
                    format: date-time
                    nullable: true
                  totalWeight:
                    description: Sum of the weights before they were scaled to integers.
                    type: number
                  bucketWeights:
                    description: Scaled weight of each bucket, by bucket index.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              memoryHistogram:
                description: Memory peaks.
                type: object
                properties:
                  referenceTimestamp:
                    description: The moment that the decayed weights are relative to.
                    type: string
                    format: date-time
                    nullable: true
                  totalWeight:
                    description: Sum of the weights before they were scaled to integers.
                    type: number
                  bucketWeights:
                    description: Scaled weight of each bucket, by bucket index.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
