# Sixteen GPUs, shared by a department of two teams and by production serving.
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: research
spec:
  min: {cpu: 96, nvidia.com/gpu: 12}
  max: {cpu: 128, nvidia.com/gpu: 16}
---
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: vision
spec:
  parent: research
  namespaces: [vision]
  min: {cpu: 48, nvidia.com/gpu: 6}
  max: {cpu: 128, nvidia.com/gpu: 12}
---
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: speech
spec:
  parent: research
  namespaces: [speech]
  min: {cpu: 48, nvidia.com/gpu: 6}
  max: {cpu: 128, nvidia.com/gpu: 12}
---
apiVersion: fairweir.io/v1alpha1
kind: QuotaGroup
metadata:
  name: serving
spec:
  namespaces: [serving]
  min: {cpu: 32, nvidia.com/gpu: 4}
  max: {cpu: 64, nvidia.com/gpu: 8}
