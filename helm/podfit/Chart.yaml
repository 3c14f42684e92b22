apiVersion: v2
name: podfit
description: A vertical pod autoscaler that resizes pods in place
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [autoscaling, vpa, in-place-resize]
