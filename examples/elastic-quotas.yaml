# Sixteen GPUs, shared as in quotas.yaml, but written as Koordinator's ElasticQuotas.
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: research
  labels:
    quota.scheduling.koordinator.sh/is-parent: "true"
spec:
  min: {cpu: 96, nvidia.com/gpu: 12}
  max: {cpu: 128, nvidia.com/gpu: 16}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: vision
  labels:
    quota.scheduling.koordinator.sh/parent: research
  annotations:
    quota.scheduling.koordinator.sh/namespaces: '["vision"]'
spec:
  min: {cpu: 48, nvidia.com/gpu: 6}
  max: {cpu: 128, nvidia.com/gpu: 12}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: speech
  labels:
    quota.scheduling.koordinator.sh/parent: research
  annotations:
    quota.scheduling.koordinator.sh/namespaces: '["speech"]'
spec:
  min: {cpu: 48, nvidia.com/gpu: 6}
  max: {cpu: 128, nvidia.com/gpu: 12}
---
apiVersion: scheduling.sigs.k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: serving
  annotations:
    quota.scheduling.koordinator.sh/namespaces: '["serving"]'
spec:
  min: {cpu: 32, nvidia.com/gpu: 4}
  max: {cpu: 64, nvidia.com/gpu: 8}
